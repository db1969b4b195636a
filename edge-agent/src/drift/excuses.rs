//! Fleet's `diff.comparePatches`, whose three forms each match objects in their own way.

use std::borrow::Cow;

use atoll_protocol::spec::{ComparePatch, PatchOperation};
use json_patch::jsonptr::Pointer;
use regex::Regex;
use serde_json::Value;

use crate::manifest::Object;

/// Whether an `ignore` operation says that the object need not exist.
pub(crate) fn may_be_missing(object: &Object, patches: &[ComparePatch]) -> bool {
    let is_named =
        |name: &str| name == object.name() || Regex::new(name).is_ok_and(|name| name.is_match(object.name()));
    patches.iter().any(|patch| {
        patch.operations.iter().any(|operation| operation.op == "ignore")
            && Identity::of(object.value()).has_type_and_namespace_of(patch)
            && is_named(&patch.name)
    })
}

/// The paths of `live` that are not compared, in the order in which they are taken out.
pub(super) fn pointers<'a>(live: &Value, patches: &'a [ComparePatch]) -> Vec<&'a Pointer> {
    let object = Identity::of(live);
    let listed =
        patches.iter().filter(|patch| object.fits_patterns_of(patch)).flat_map(|patch| &patch.json_pointers);

    // An operation that is done to both sides leaves them equal at its path, whichever it is.
    let holds =
        |test: &PatchOperation| live.pointer(&test.path).and_then(Value::as_str) == test.value.as_deref();
    let patched = patches
        .iter()
        .filter(|patch| object.has_type_and_namespace_of(patch) && object.name == patch.name)
        .filter(|patch| patch.operations.iter().filter(|operation| operation.op == "test").all(holds))
        .flat_map(|patch| &patch.operations)
        .filter(|operation| matches!(operation.op.as_str(), "remove" | "replace" | "add"))
        .map(|operation| &operation.path);
    listed.chain(patched).filter_map(|path| Pointer::parse(path).ok()).collect()
}

/// The object without those paths. One that it does not have is passed over.
pub(super) fn without<'a>(object: &'a Value, pointers: &[&Pointer]) -> Cow<'a, Value> {
    let mut object = Cow::Borrowed(object);
    for pointer in pointers {
        pointer.delete(object.to_mut());
    }
    object
}

struct Identity<'a> {
    api_version: &'a str,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
}

impl<'a> Identity<'a> {
    fn of(object: &'a Value) -> Self {
        let text = |path| object.pointer(path).and_then(Value::as_str).unwrap_or_default();
        let [api_version, kind, namespace, name] =
            ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"].map(text);
        Self { api_version, kind, namespace, name }
    }

    fn has_type_and_namespace_of(&self, patch: &ComparePatch) -> bool {
        self.api_version == patch.api_version && self.kind == patch.kind && self.namespace == patch.namespace
    }

    fn fits_patterns_of(&self, patch: &ComparePatch) -> bool {
        let group =
            |api_version: &'_ str| api_version.split_once('/').map_or("", |(group, _)| group).to_owned();
        glob(&group(&patch.api_version), &group(self.api_version))
            && glob(&patch.kind, self.kind)
            && (patch.namespace.is_empty() || patch.namespace == self.namespace)
            && (patch.name.is_empty() || patch.name == self.name)
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern == text;
    }
    let expression = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("^{expression}$")).is_ok_and(|expression| expression.is_match(text))
}
