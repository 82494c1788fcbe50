"""The report as one page, which loads nothing and runs nothing."""

import json
from base64 import b64encode

from jinja2 import Environment

from strictcall.benchmarks.report.contents import Report, spell
from strictcall.benchmarks.report.plots import svg

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>strictcall bench {{ report.benchmark }}</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white; max-width: 70rem; margin: 2rem auto;
       padding: 0 1rem }
h2 { font-size: 1.1rem; margin: 2.2rem 0 .4rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #e4e4e4; text-align: right; vertical-align: top }
.text { text-align: left; white-space: pre-wrap; overflow-wrap: break-word; max-width: 34rem }
small, .note { color: #666 }
small { display: block; font-size: .75rem; line-height: 1.1; white-space: nowrap }
th.section { background: #f4f6f8; font-weight: 500 }
img { max-width: 100% }
.stopped { background: #fff3cd; padding: .6rem 1rem }
</style>
<h1>strictcall bench {{ report.benchmark }}</h1>
<p class="note">{{ about.date }}. Small figures and whiskers are 95% confidence intervals.</p>
{% if report.stopped %}<p class="stopped">Stopped early: {{ report.stopped }}. These figures are partial.</p>{% endif %}
{% for plot in report.plots %}
<h2>{{ plot.title }}</h2>
<img alt="{{ plot.title }}" src="data:image/svg+xml;base64,{{ image(plot) }}">
{% endfor %}
{% for table in report.tables if table.rows %}
{% set headings = table.headings %}
<h2>{{ table.title }}</h2>
<p class="note">{{ table.note }}</p>
<div><table>
<tr>{% for name in headings %}<th{{ " class=text" if table.is_text(name) }}>{{ name }}</th>{% endfor %}</tr>
{% for title, rows in table.sections %}
{% if title %}<tr><th class="text section" colspan="{{ headings | length }}">{{ title }}</th></tr>{% endif %}
{% for row in rows %}
<tr>{% for name in headings %}{% set value, interval = spell(row.get(name)) %}
<td{{ " class=text" if row.get(name) is string }}>{{ value }}<small>{{ interval }}</small></td>
{% endfor %}</tr>
{% endfor %}
{% endfor %}
</table></div>
{% endfor %}
<h2>Method</h2>
<ul>{% for point in report.method %}<li>{{ point }}</li>{% endfor %}</ul>
{% for title, facts in [("Settings", report.settings), ("The machine that ran this benchmark", about)] %}
<h2>{{ title }}</h2>
<div><table>{% for name, fact in facts.items() %}
<tr><th class="text">{{ name }}</th><td class="text">{{ fact if fact is string else as_json(fact) }}</td></tr>
{% endfor %}</table></div>
{% endfor %}
</html>
"""


def render(report: Report, about: dict[str, object]) -> str:
    template = Environment(autoescape=True, trim_blocks=True).from_string(PAGE)
    return template.render(
        report=report,
        about=about,
        spell=spell,
        image=lambda plot: b64encode(svg(plot)).decode(),
        as_json=lambda fact: json.dumps(fact, ensure_ascii=False, default=str),
    )
