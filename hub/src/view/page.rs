//! Cuts a sorted list into replies that each fit into a message.

use atoll_protocol::api::Page;
use serde::Serialize;

/// With room for one more item of the largest size, below NATS's default limit of 1 MiB.
pub(crate) const PAGE_BYTES: usize = 400 * 1024;

/// The items whose keys follow `after`. Keys must rise; words in them are joined by spaces, which sort first.
pub(crate) fn page<T: Serialize>(
    items: impl IntoIterator<Item = (String, T)>,
    after: Option<&str>,
) -> Page<T> {
    let mut rest =
        items.into_iter().filter(|(key, _)| after.is_none_or(|after| key.as_str() > after)).peekable();
    let (mut page, mut bytes) = (Page { items: Vec::new(), next: None }, 0);
    while let Some((key, item)) = rest.next() {
        bytes += serde_json::to_vec(&item).map_or(0, |json| json.len());
        page.items.push(item);
        if bytes >= PAGE_BYTES && rest.peek().is_some() {
            page.next = Some(key);
            break;
        }
    }
    page
}
