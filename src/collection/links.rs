//! Relative Markdown links in a skill's body.

use std::path::Path;

use pulldown_cmark::{Event, LinkType, Parser, Tag};

use crate::files::text::line_at;

/// The line and target of each relative link that leads nowhere.
pub fn broken(body: &str, folder: &Path) -> Vec<(usize, String)> {
    if !body.contains("](") && !body.contains("]:") {
        return Vec::new();
    }
    let mut broken = Vec::new();
    let (mut line, mut counted_to) = (1, 0);
    for (event, span) in Parser::new(body).into_offset_iter() {
        if let Event::Start(
            Tag::Link {
                dest_url,
                link_type,
                ..
            }
            | Tag::Image {
                dest_url,
                link_type,
                ..
            },
        ) = event
            && link_type != LinkType::Email
            && let Some(path) = relative_path(&dest_url)
            && !folder.join(path).exists()
        {
            line += line_at(&body[counted_to..], span.start - counted_to) - 1;
            counted_to = span.start;
            broken.push((line, dest_url.to_string()));
        }
    }
    broken
}

/// `None` for a URL, an anchor, or a placeholder in an example such as `(url)` or `({file})`.
fn relative_path(target: &str) -> Option<String> {
    let path = target.split(['#', '?']).next()?;
    let is_path = path.contains(['.', '/'])
        && !path.starts_with(['/', '~'])
        && !path.contains([':', '{', '<', '$', '*'])
        && !path.contains("...");
    is_path.then(|| {
        percent_encoding::percent_decode_str(path)
            .decode_utf8_lossy()
            .into_owned()
    })
}
