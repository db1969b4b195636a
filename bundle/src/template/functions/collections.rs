//! Defaults, lists and dicts. A dict's keys come out sorted, where Go's order is random.

use std::collections::HashSet;
use std::sync::Arc;

use gotmpl::Value;

use super::Arity::{AtLeast, Just};
use super::{Args, Function, Outcome, maths};
use crate::template::value::{self, Dict, dict, list};

pub(super) const FUNCTIONS: &[Function] = &[
    ("default", AtLeast(1), |a| {
        Ok(a.from(1).first().filter(|given| given.is_truthy()).unwrap_or(a.any(0)).clone())
    }),
    ("empty", Just(1), |a| Ok(Value::Bool(!a.any(0).is_truthy()))),
    ("coalesce", AtLeast(0), |a| Ok(or_nil(a.from(0).iter().find(|item| item.is_truthy())))),
    ("all", AtLeast(0), |a| Ok(Value::Bool(a.from(0).iter().all(Value::is_truthy)))),
    ("any", AtLeast(0), |a| Ok(Value::Bool(a.from(0).iter().any(Value::is_truthy)))),
    ("ternary", Just(3), |a| match a.any(2) {
        Value::Bool(first) => Ok(a.any(if *first { 0 } else { 1 }).clone()),
        _ => Err(a.misfit(2, "true or false")),
    }),
    ("deepCopy mustDeepCopy", Just(1), |a| Ok(a.any(0).clone())),
    ("deepEqual", Just(2), |a| Ok(Value::Bool(a.any(0) == a.any(1)))),
    ("kindOf", Just(1), |a| Ok(go_names(a.any(0)).0.into())),
    ("kindIs", Just(2), |a| Ok(Value::Bool(a.text(0)? == go_names(a.any(1)).0))),
    ("typeOf", Just(1), |a| Ok(go_names(a.any(0)).1.into())),
    ("typeIs typeIsLike", Just(2), |a| Ok(Value::Bool(a.text(0)? == go_names(a.any(1)).1))),
    ("list tuple", AtLeast(0), |a| Ok(copy(a.from(0)))),
    ("first mustFirst", Just(1), |a| Ok(or_nil(a.list(0)?.first()))),
    ("last mustLast", Just(1), |a| Ok(or_nil(a.list(0)?.last()))),
    ("rest mustRest", Just(1), |a| Ok(copy(a.list(0)?.iter().skip(1)))),
    ("initial mustInitial", Just(1), |a| Ok(copy(a.list(0)?.split_last().map_or(&[][..], |(_, rest)| rest)))),
    ("append push mustAppend mustPush", Just(2), |a| Ok(copy(a.list(0)?.iter().chain(a.from(1))))),
    ("prepend mustPrepend", Just(2), |a| Ok(copy(a.from(1).iter().chain(a.list(0)?)))),
    ("concat", AtLeast(0), |a| Ok(copy(a.each(0, Args::list)?.into_iter().flatten()))),
    ("reverse mustReverse", Just(1), |a| Ok(copy(a.list(0)?.iter().rev()))),
    ("compact mustCompact", Just(1), |a| Ok(copy(a.list(0)?.iter().filter(|item| item.is_truthy())))),
    ("uniq mustUniq", Just(1), |a| {
        let mut seen = HashSet::new();
        Ok(copy(a.list(0)?.iter().filter(|item| seen.insert(format!("{item:?}")))))
    }),
    ("without mustWithout", AtLeast(1), |a| {
        Ok(copy(a.list(0)?.iter().filter(|item| !a.from(1).contains(item))))
    }),
    ("has mustHas", Just(2), |a| Ok(Value::Bool(*a.any(1) != Value::Nil && a.list(1)?.contains(a.any(0))))),
    ("slice mustSlice", AtLeast(1), slice),
    ("chunk mustChunk", Just(2), |a| match a.size(0)? {
        0 => Err("the size must be above 0".to_owned()),
        size => Ok(list(a.list(1)?.chunks(size).map(copy))),
    }),
    ("dict", AtLeast(0), |a| {
        let entry =
            |pair: &[Value]| (value::text(&pair[0]), pair.get(1).cloned().unwrap_or_else(|| "".into()));
        Ok(dict(a.from(0).chunks(2).map(entry)))
    }),
    ("get", Just(2), |a| Ok(a.dict(0)?.get(a.text(1)?).cloned().unwrap_or_else(|| "".into()))),
    ("hasKey", Just(2), |a| Ok(Value::Bool(a.dict(0)?.contains_key(a.text(1)?)))),
    ("dig", AtLeast(3), dig),
    ("set", Just(3), |a| {
        Ok(dict(a.dict(0)?.clone().into_iter().chain([(a.text(1)?.into(), a.any(2).clone())])))
    }),
    ("unset", Just(2), |a| select(a, false)),
    ("omit", AtLeast(1), |a| select(a, false)),
    ("pick", AtLeast(1), |a| select(a, true)),
    ("pluck", AtLeast(1), |a| {
        let key = a.text(0)?;
        Ok(copy(a.each(1, Args::dict)?.into_iter().filter_map(|dict| dict.get(key))))
    }),
    ("keys", AtLeast(0), |a| {
        Ok(list(a.each(0, Args::dict)?.into_iter().flat_map(Dict::keys).map(|key| &**key)))
    }),
    ("values", Just(1), |a| Ok(copy(a.dict(0)?.values()))),
    ("merge mustMerge", AtLeast(1), |a| merge_all(a, false)),
    ("mergeOverwrite mustMergeOverwrite", AtLeast(1), |a| merge_all(a, true)),
];

fn copy<'a>(items: impl IntoIterator<Item = &'a Value>) -> Value {
    list(items.into_iter().cloned())
}

fn or_nil(item: Option<&Value>) -> Value {
    item.cloned().unwrap_or(Value::Nil)
}

/// A value's kind and type.
fn go_names(value: &Value) -> (&'static str, &'static str) {
    match value {
        Value::Nil => ("invalid", "<nil>"),
        Value::List(_) => ("slice", "[]interface {}"),
        Value::Map(_) => ("map", "map[string]interface {}"),
        other => (other.type_name(), other.type_name()),
    }
}

fn slice(args: Args<'_>) -> Outcome {
    if args.list(0)?.is_empty() {
        return Ok(Value::Nil);
    }
    let mut bounds = args.from(1).iter().map(maths::to_int);
    args.any(0).slice(bounds.next(), bounds.next()).map_err(|_| "the cut lies outside the list".to_owned())
}

/// `dig KEY... DEFAULT DICT`
fn dig(args: Args<'_>) -> Outcome {
    let default = args.0.len() - 2;
    let mut found = args.any(default + 1);
    for at in 0..default {
        let key = args.text(at)?;
        let dict = Args(std::slice::from_ref(found)).dict(0);
        match dict
            .map_err(|_| format!("key {} is looked up in something that is not a dict", at + 1))?
            .get(key)
        {
            Some(item) => found = item,
            None => return Ok(args.any(default).clone()),
        }
    }
    Ok(found.clone())
}

/// The entries of the first argument whose keys are, or are not, among the rest.
fn select(args: Args<'_>, listed: bool) -> Outcome {
    let keys = args.each(1, Args::text)?;
    Ok(dict(args.dict(0)?.clone().into_iter().filter(|(key, _)| keys.contains(&&**key) == listed)))
}

fn merge_all(args: Args<'_>, overwrites: bool) -> Outcome {
    let mut merged = args.dict(0)?.clone();
    args.each(1, Args::dict)?.into_iter().for_each(|other| merge(&mut merged, other, overwrites));
    Ok(dict(merged))
}

/// Without `overwrites`, an empty value such as `false` or `""` still gives way, and nil is not copied.
fn merge(base: &mut Dict, other: &Dict, overwrites: bool) {
    for (key, item) in other {
        match (base.get_mut(key), item) {
            (Some(Value::Map(base)), Value::Map(other)) => merge(Arc::make_mut(base), other, overwrites),
            (Some(kept), _) if kept.is_truthy() && !overwrites => {}
            (_, Value::Nil) if !overwrites => {}
            _ => drop(base.insert(key.clone(), item.clone())),
        }
    }
}
