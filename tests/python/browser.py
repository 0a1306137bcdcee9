"""Opens a page in headless Chromium, and tells what the browser made of it."""

import html
import json
import re
import shutil
import subprocess

from harness.locations import UnavailableError

# The page under test allows no script, so this one looks into it from outside.
PROBE = """<!doctype html><pre id="result"></pre>
<script>
const frames = {wide: [1100, "light"], dark: [1100, "dark"], narrow: [360, "light"]};
function look(view) {
  const page = view.document, all = (query, root = page) => [...root.querySelectorAll(query)];
  const style = view.getComputedStyle(page.body), root = page.documentElement;
  return {
    sections: all("section").map(section => ({
      id: section.id,
      top: section.getBoundingClientRect().top,
      text: section.innerText,
      rows: all("tbody tr", section).map(row => [...row.cells].map(cell => cell.textContent)),
      captions: all("figcaption", section).map(caption => caption.textContent),
      drawn: all("circle, figure path.int8, td rect", section)
        .filter(shape => shape.getBoundingClientRect().width > 0).length,
    })),
    tags: [...new Set(all("*").map(element => element.localName))],
    attributes: [...new Set(all("*").flatMap(element => element.getAttributeNames()))],
    loaded: view.performance.getEntriesByType("resource").length,
    overflows: root.scrollWidth > root.clientWidth,
    ink: style.color,
    paper: style.backgroundColor,
  };
}
for (const [name, [width, scheme]] of Object.entries(frames)) {
  document.write(`<iframe name=${name} src=PAGE style="width:${width}px; color-scheme:${scheme}">
    </iframe>`);
}
onload = () => result.textContent =
  JSON.stringify(Object.fromEntries(Object.keys(frames).map(name => [name, look(window[name])])));
</script>
"""


def views_of(page):
    """The page in a wide, a dark and a narrow window."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        raise UnavailableError("needs the Debian package chromium")
    probe = page.with_name("probe.html")
    probe.write_text(PROBE.replace("PAGE", page.name))
    flags = [
        "--headless",
        "--no-sandbox",  # It cannot start as root, or in most containers.
        "--disable-gpu",
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={page.with_name('profile')}",
    ]
    command = [program, *flags, "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    return json.loads(html.unescape(re.search(r'<pre id="result">(.*?)</pre>', dom, re.DOTALL)[1]))
