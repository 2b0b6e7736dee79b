"""The modules' and filters' own documentation, as Markdown."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible.plugins.loader import fragment_loader
from ansible.utils.plugin_docs import get_docstring
from antsibull_docs_parser import dom
from antsibull_docs_parser.parser import Context, parse

from plugins.doc_fragments import cluster

_CONNECTION = yaml.safe_load(cluster.ModuleDocFragment.DOCUMENTATION)["options"]


def plugin_reference(plugins: Path) -> str:
    paths = [*sorted(plugins.glob("modules/[!_]*.py")), *sorted(plugins.glob("filter/*.yml"))]
    docs = {
        path.stem: get_docstring(str(path), fragment_loader, collection_name="nodeops.cpu_manager") for path in paths
    }
    lines = ["", "| Name | Does |", "|---|---|"]
    lines += [f"| [`{name}`](#{name}) | {doc['short_description']} |" for name, (doc, *_) in docs.items()]
    for name, (doc, _, results, _) in docs.items():
        options = doc["options"].get("_input", {}).get("suboptions") or doc["options"]
        lines += ["", f"## {name}", "", _text(doc["description"])]
        if _CONNECTION.keys() <= options.keys():
            lines += ["", "It also takes the [connection options](#connection-options)."]
            options = {key: option for key, option in options.items() if key not in _CONNECTION}
        lines += _table("Option", options)
        lines += _table("Result", results.get("_value", {}).get("contains") or results)
    return "\n".join([*lines, "", "## Connection options", *_table("Option", _CONNECTION), ""])


def _table(title: str, entries: Mapping[str, Any]) -> Iterator[str]:
    yield from ("", f"| {title} | Type | Meaning |", "|---|---|---|")
    for name, entry in entries.items():
        notes = ["Required."] * bool(entry.get("required"))
        notes += [f"One of {', '.join(f'`{each}`' for each in entry['choices'])}."] if "choices" in entry else []
        notes += [f"Default `{str(entry['default']).lower()}`."] if entry.get("default") is not None else []
        meaning = " ".join([_text(entry["description"]), *notes]).replace("|", "\\|")
        yield f"| `{name}` | {entry.get('type', 'str')} | {meaning} |"


def _text(paragraphs: str | list[str]) -> str:
    """Ansible's markup, such as O(name) and V(value), becomes code."""
    return " ".join("".join(map(_part, paragraph)) for paragraph in parse(paragraphs, Context()))


def _part(part: dom.AnyPart) -> str:
    if isinstance(part, dom.TextPart):
        return part.text
    if isinstance(part, dom.PluginPart):
        return f"`{part.plugin.fqcn}`"
    if isinstance(part, dom.OptionNamePart | dom.ReturnValuePart):
        return f"`{part.name}={part.value}`" if part.value else f"`{part.name}`"
    return f"`{next(getattr(part, key) for key in ('text', 'value', 'name', 'fqcn') if hasattr(part, key))}`"
