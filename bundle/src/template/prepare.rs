//! Rewrites a parsed template so that `gotmpl` runs it as Go with Sprig would.
//!
//! Go refuses an unknown function before it runs anything, says where a run failed, prints large
//! floats with an exponent, calls methods, and lets `set` change a dict in place. The engine does
//! none of that, so each is spelt out in the tree. The added functions have names that no template
//! can write.

use gotmpl::FuncMap;
use gotmpl::parse::{ActionNode, CommandNode, Expr, ListNode, Node, Number, PipeNode, Pos};

use super::engine::Fault;
use super::functions;

/// Called before each action with its offset.
pub(super) const MARK: &str = "<mark>";
/// Passes on the result of each function.
pub(super) const METER: &str = "<meter>";
/// Turns what an action yields into text.
pub(super) const PRINT: &str = "<print>";

/// Rewrites `list`, and adds the functions that it calls to `used`.
pub(super) fn tree(list: &mut ListNode, used: &mut FuncMap) -> Result<(), Fault> {
    for mut node in std::mem::take(&mut list.nodes) {
        let pos = match &mut node {
            Node::Action(action) => {
                pipeline(&mut action.pipe, used)?;
                if action.pipe.decl.is_empty() {
                    action.pipe.commands.push(call(action.pos, PRINT));
                }
                Some(action.pos)
            }
            Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                pipeline(&mut branch.pipe, used)?;
                tree(&mut branch.body, used)?;
                branch.else_body.iter_mut().try_for_each(|body| tree(body, used))?;
                Some(branch.pos)
            }
            Node::Template(template) => {
                template.pipe.iter_mut().try_for_each(|pipe| pipeline(pipe, used))?;
                Some(template.pos)
            }
            Node::List(inner) => tree(inner, used).map(|()| None)?,
            Node::Define(define) => tree(&mut define.body, used).map(|()| None)?,
            Node::Text(_) | Node::Break(_) | Node::Continue(_) => None,
        };
        list.nodes.extend(pos.map(mark));
        list.nodes.push(node);
    }
    Ok(())
}

fn pipeline(pipe: &mut PipeNode, used: &mut FuncMap) -> Result<(), Fault> {
    let is_discarded = pipe.decl == ["$_"];
    for mut command in std::mem::take(&mut pipe.commands) {
        let pos = command.pos;
        command.args.iter_mut().try_for_each(|arg| expression(arg, used))?;
        if command.args.len() > 1 || !pipe.commands.is_empty() {
            spell_out_method_call(&mut command);
        }
        let Some(Expr::Identifier(_, function)) = command.args.first().cloned() else {
            pipe.commands.push(command);
            continue;
        };
        let changed = command.args.get(1).filter(|_| functions::changes_its_dict(&function)).cloned();
        pipe.commands.extend([command, call(pos, METER)]);
        match changed {
            Some(Expr::Variable(_, variable, fields)) if fields.is_empty() => {
                let commands = std::mem::take(&mut pipe.commands);
                let assignment = PipeNode { pos, decl: vec![variable], commands, is_assign: true };
                pipe.commands.push(CommandNode { pos, args: vec![Expr::Pipe(pos, assignment)] });
            }
            Some(_) if is_discarded => {
                let cause = format!("{function} can change only a dict that is in a variable, such as `$d`");
                return Err(Fault { offset: pos.offset, cause });
            }
            _ => {}
        }
    }
    Ok(())
}

fn expression(expr: &mut Expr, used: &mut FuncMap) -> Result<(), Fault> {
    match expr {
        Expr::Identifier(pos, name) => {
            let function = functions::find(name).map_err(|cause| Fault { offset: pos.offset, cause })?;
            used.extend(function.map(|function| (name.to_string(), function)));
            Ok(())
        }
        Expr::Pipe(_, pipe) => pipeline(pipe, used),
        Expr::Chain(_, inner, _) => expression(inner, used),
        _ => Ok(()),
    }
}

/// `$version.Compare $other` becomes `call $version.Compare $other`.
fn spell_out_method_call(command: &mut CommandNode) {
    if let Some(Expr::Field(pos, fields) | Expr::Variable(pos, _, fields) | Expr::Chain(pos, _, fields)) =
        command.args.first()
        && fields.last().is_some_and(|field| functions::is_method(field))
    {
        command.args.insert(0, Expr::Identifier(*pos, "call".into()));
    }
}

fn call(pos: Pos, function: &str) -> CommandNode {
    CommandNode { pos, args: vec![Expr::Identifier(pos, function.into())] }
}

/// An action that declares a variable prints nothing.
fn mark(pos: Pos) -> Node {
    let mut command = call(pos, MARK);
    command.args.push(Expr::Number(pos, Number::Int(pos.offset as i64)));
    let pipe = PipeNode { pos, decl: vec![MARK.into()], commands: vec![command], is_assign: false };
    Node::Action(ActionNode { pos, pipe })
}
