#include "check/report/html.h"

namespace requant {
namespace {

Html Style() {
  // Braces are doubled for fmt.
  return Html::Of(R"(
:root {{ color-scheme: light dark; --page: #fff; --panel: #f4f6f8; --ink: #1b2129; --soft: #58626f;
  --rule: #d9dee4; --int8: #1f66c1; --own: #b85400; --float: #98a2ae; --good: #17753a; --bad: #c01f2f }}
@media (prefers-color-scheme: dark) {{
  :root {{ --page: #14181d; --panel: #1e242b; --ink: #e5e9ee; --soft: #9ba6b3; --rule: #343c46;
    --int8: #6cabff; --own: #ffa552; --float: #687380; --good: #5ad07f; --bad: #ff7d85 }}
}}
body {{ max-width: 62rem; margin: 0 auto; padding: 1.5rem 1rem 3rem; background: var(--page);
  color: var(--ink); font: 15px/1.5 system-ui, sans-serif }}
h1 {{ margin: 0 0 .8rem; font-size: 1.1rem; color: var(--soft) }}
h2 {{ margin: 2.4rem 0 .3rem; font-size: 1.25rem }}
p {{ margin: .4rem 0 .8rem }}
h1, bdi, li {{ overflow-wrap: anywhere }}
bdi {{ font: .87em ui-monospace, monospace }}
.note, small, th, dt, footer {{ color: var(--soft) }}
footer {{ margin-top: 2.5rem; font-size: .85rem }}
.verdict {{ padding: 1rem 1.2rem; border-left: .4rem solid var(--mark); border-radius: .3rem;
  background: var(--panel) }}
.verdict h2 {{ margin: 0; font-size: 1.6rem; color: var(--mark) }}
.good {{ --mark: var(--good) }} .warn {{ --mark: var(--own) }} .bad {{ --mark: var(--bad) }}
dl {{ display: flex; flex-wrap: wrap; gap: .6rem 2.5rem; margin: .8rem 0 0 }}
dt {{ font-size: .85rem }} dd {{ margin: 0; font-size: 1.1rem; font-weight: 600 }}
.scrolls {{ overflow-x: auto; margin: .8rem 0 }}
table {{ width: 100%; min-width: 36rem; border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .25rem .8rem .25rem 0; border-bottom: 1px solid var(--rule); text-align: left;
  vertical-align: top }}
th {{ font-size: .85rem; font-weight: 600 }}
td.bar {{ width: 19%; white-space: nowrap }}
td.bar span {{ display: inline-block; width: 3.4em; margin-right: .5em; text-align: right }}
td.bar svg {{ width: calc(100% - 4em); height: .65em }}
summary {{ cursor: pointer; color: var(--int8) }}
svg text {{ fill: var(--soft); font-size: 12px }}
.chart {{ display: block; width: 100%; min-width: 40rem }}
.rule {{ stroke: var(--rule) }}
.int8 {{ fill: var(--int8) }} .own {{ fill: var(--own) }} .float {{ fill: var(--float) }}
.cut {{ fill: var(--bad) }}
.trace {{ fill: none; stroke: var(--int8); stroke-width: 2; stroke-linejoin: round }}
.range {{ fill: var(--int8); opacity: .16 }}
.grid {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(14rem, 1fr)); gap: .7rem;
  margin: .8rem 0 }}
figure {{ display: flex; flex-direction: column; margin: 0; padding: .5rem .6rem;
  border-radius: .3rem; background: var(--panel); line-height: 1.3 }}
figure svg {{ margin-top: auto; padding-top: .3rem }}
)");
}

}  // namespace

std::string Html::Escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < ' ' || code == 0x7f) {
      escaped += "&#xfffd;";
    } else if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      escaped += Format("&#{};", int{code});
    } else {
      escaped += letter;
    }
  }
  return escaped;
}

Html Name(const std::string& name) { return Html::Of("<bdi>{}</bdi>", name); }

Html Table(const std::vector<std::string>& titles, const Html& rows) {
  Html head;
  for (const std::string& title : titles) head += Html::Of("<th>{}</th>", title);
  return Html::Of(
      "<div class='scrolls'><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n",
      head, rows);
}

Html Document(const std::string& title, const Html& body) {
  return Html::Of(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title>
<style>{}</style>
</head>
<body>
{}</body>
</html>
)",
                  title, Style(), body);
}

}  // namespace requant
