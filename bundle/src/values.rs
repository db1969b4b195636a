//! Helm values, and how one set is laid over another.

use serde_json::{Map, Value};

/// Lays `over` on `base`. Maps merge key by key at every depth, and anything else replaces.
///
/// A `null` is kept as a value, because Helm takes it to delete the chart's default.
pub fn merge_values(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(below)), Value::Object(above)) => merge_values(below, above),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::values;

    #[test]
    fn maps_merge_and_everything_else_replaces() {
        let mut base = values(b"{map: {a: 1, b: 1}, list: [1, 2], gone: {a: 1}, text: a}").unwrap();
        merge_values(&mut base, values(b"{map: {b: 2}, list: [3], gone: null, text: {a: 1}}").unwrap());
        assert_eq!(base, values(b"{map: {a: 1, b: 2}, list: [3], gone: null, text: {a: 1}}").unwrap());
    }
}
