from html.parser import HTMLParser

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.html import render_html


class Page(HTMLParser):
    """A report's page as a list of elements and a list of texts."""

    def __init__(self, report):
        super().__init__()
        self.elements = []
        self.texts = []
        self.source = render_html(report)
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def values_of(self, attribute):
        return [attributes[attribute] for _, attributes in self.elements if attribute in attributes]

    def shape(self):
        return [(tag, list(attributes)) for tag, attributes in self.elements]
