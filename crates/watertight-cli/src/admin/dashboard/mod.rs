//! The dashboard's files, which are part of the binary.

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SVG: &str = "image/svg+xml";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The content type and the text of the file at `path`, which has no trailing slash.
pub(super) fn file(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "" => (HTML, include_str!("index.html")),
        "/icon.svg" => (SVG, include_str!("icon.svg")),
        "/card.css" => (CSS, include_str!("card.css")),
        "/details.css" => (CSS, include_str!("details.css")),
        "/style.css" => (CSS, include_str!("style.css")),
        "/card.js" => (SCRIPT, include_str!("card.js")),
        "/charts.js" => (SCRIPT, include_str!("charts.js")),
        "/details.js" => (SCRIPT, include_str!("details.js")),
        "/dom.js" => (SCRIPT, include_str!("dom.js")),
        "/events.js" => (SCRIPT, include_str!("events.js")),
        "/feed.js" => (SCRIPT, include_str!("feed.js")),
        "/history.js" => (SCRIPT, include_str!("history.js")),
        "/limits.js" => (SCRIPT, include_str!("limits.js")),
        "/map.js" => (SCRIPT, include_str!("map.js")),
        "/page.js" => (SCRIPT, include_str!("page.js")),
        "/sidecar.js" => (SCRIPT, include_str!("sidecar.js")),
        "/states.js" => (SCRIPT, include_str!("states.js")),
        "/summary.js" => (SCRIPT, include_str!("summary.js")),
        "/tank.js" => (SCRIPT, include_str!("tank.js")),
        "/text.js" => (SCRIPT, include_str!("text.js")),
        "/troubles.js" => (SCRIPT, include_str!("troubles.js")),
        "/welcome.js" => (SCRIPT, include_str!("welcome.js")),
        _ => return None,
    })
}
