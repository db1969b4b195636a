//! Tokens and users.

use atoll_protocol::api::{TokenInfo, UserInfo};

use crate::output::{Table, Text};

pub(crate) fn tokens(tokens: &[TokenInfo], width: Option<usize>) -> Text {
    let mut table = Table::new(["ID", "USES LEFT", "EXPIRES", "LABELS"]);
    for TokenInfo { id, labels, uses_left, expires, .. } in tokens {
        let labels = super::cluster::labels(labels);
        table.row([id.to_string(), uses_left.to_string(), format!("{expires:.0}"), labels].map(Into::into));
    }
    table.layout(width)
}

pub(crate) fn users(users: &[UserInfo], width: Option<usize>) -> Text {
    let mut table = Table::new(["NAME", "ROLE"]);
    for UserInfo { name, role } in users {
        table.row([name.clone(), format!("{role:?}").to_lowercase()].map(Into::into));
    }
    table.layout(width)
}
