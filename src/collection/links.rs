//! Relative Markdown links in a skill's body.

use std::path::Path;

use pulldown_cmark::{Event, LinkType, Parser, Tag};

use crate::files::text::line_at;

/// A link or an image whose target is a relative path.
pub struct Link {
    pub line: usize,
    /// The target as the body has it.
    pub written: String,
    pub path: String,
}

/// Returns the line and target of each relative link or image that names nothing in `folder`.
pub fn broken(body: &str, folder: &Path) -> Vec<(usize, String)> {
    let links = relative(body).into_iter();
    links
        .filter(|link| !folder.join(&link.path).exists())
        .map(|link| (link.line, link.written))
        .collect()
}

/// Returns the relative links and images of a body, in order.
pub fn relative(body: &str) -> Vec<Link> {
    // Most bodies have no links, and need not be parsed.
    if !body.contains("](") && !body.contains("]:") {
        return Vec::new();
    }
    let mut links = Vec::new();
    // Lines are counted on from the last link, so that many links take linear time.
    let mut line = 1;
    let mut counted_to = 0;
    for (event, span) in Parser::new(body).into_offset_iter() {
        if let Some(target) = link_target(&event)
            && let Some(path) = relative_path(target)
        {
            line += line_at(&body[counted_to..], span.start - counted_to) - 1;
            counted_to = span.start;
            links.push(Link {
                line,
                written: target.to_owned(),
                path,
            });
        }
    }
    links
}

/// Returns the target of the link or image that `event` starts, unless it is an email address.
fn link_target<'a>(event: &'a Event) -> Option<&'a str> {
    let Event::Start(tag) = event else {
        return None;
    };
    match tag {
        Tag::Link {
            link_type: LinkType::Email,
            ..
        } => None,
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => Some(dest_url),
        _ => None,
    }
}

/// Returns the relative path that a link's target names.
///
/// Returns `None` for a URL, an anchor, or a placeholder in an example, such as `url` or `{file}`.
fn relative_path(target: &str) -> Option<String> {
    let path = target.split(['#', '?']).next()?;
    let is_path = path.contains(['.', '/'])
        && !path.starts_with(['/', '~'])
        && !path.contains([':', '{', '<', '$', '*'])
        && !path.contains("...");
    if !is_path {
        return None;
    }
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    Some(decoded.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    #[test]
    fn only_a_relative_path_is_checked() {
        assert_eq!(relative_path("a%20b.md#top").as_deref(), Some("a b.md"));
        assert_eq!(relative_path("docs/a?raw").as_deref(), Some("docs/a"));
        for target in [
            "https://a.b",
            "#a.b",
            "/a.md",
            "~/a",
            "url",
            "{file}.md",
            "a/.../b",
        ] {
            assert_eq!(relative_path(target), None, "{target}");
        }
    }

    #[test]
    fn broken_links_and_images_are_found_outside_code() {
        let fixture = Fixture::new(&[("here.md", "")]);
        let body = "[a](here.md) <me@example.com>\n![b](b.png)\n`[c](c.md)`\n[d][d]\n\n[d]: d.md";
        assert_eq!(
            broken(body, &fixture.root),
            [(2, "b.png".into()), (4, "d.md".into())]
        );
    }
}
