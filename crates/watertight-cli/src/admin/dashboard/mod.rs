//! The dashboard's files, which are part of the binary.

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SVG: &str = "image/svg+xml";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The content type and the text of the file at `path`, which has no trailing slash.
pub(super) fn file(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "" => (HTML, include_str!("index.html")),
        "/style.css" => (CSS, include_str!("style.css")),
        "/icon.svg" => (SVG, include_str!("icon.svg")),
        "/card.js" => (SCRIPT, include_str!("card.js")),
        "/map.js" => (SCRIPT, include_str!("map.js")),
        "/origin.js" => (SCRIPT, include_str!("origin.js")),
        "/page.js" => (SCRIPT, include_str!("page.js")),
        "/text.js" => (SCRIPT, include_str!("text.js")),
        _ => return None,
    })
}
