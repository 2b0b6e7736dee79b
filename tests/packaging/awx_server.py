"""A stand-in for AWX's API on loopback: what `awx.awx` needs to set up templates and workflows, and their launch.

It follows ansible/awx 24.6.1. It has no users, permissions, paging or passwords, and runs no job.

    awx/api/urls/                   the paths; workflow_approval_template.py has none for links
    awx/api/serializers.py          JobOptionsSerializer, WorkflowJobTemplateNodeSerializer
    awx/api/views/__init__.py       JobTemplateSurveySpec, JobTemplateLaunch, WorkflowJobTemplateNodeCreateApproval
    awx/main/models/mixins.py       SurveyJobTemplateMixin: which answers are accepted, and a job's extra variables
    awx/main/models/workflow.py     WorkflowJobNode.get_job_kwargs: what a workflow hands to its jobs
    awx/main/scheduler/dag_workflow.py   which node runs next
"""

import contextlib
import json
from collections import defaultdict
from urllib.parse import urlsplit

from tests.unit.cluster.local_server import serving

ROOT = "/api/v2/"
TOKEN = "stand-in-token"
HEADERS = {"Content-Type": "application/json", "X-API-Product-Name": "AWX", "X-API-Product-Version": "24.6.1"}

NODES, APPROVALS = "workflow_job_template_nodes", "workflow_approval_templates"
# By collection: the fields of a new object, the lists of links below it, and the other paths below it.
DEFAULTS = {
    "job_templates": {"job_type": "run", "extra_vars": "", "survey_enabled": False, "job_slice_count": 1},
    "workflow_job_templates": {"extra_vars": "", "survey_enabled": False},
    NODES: {"unified_job_template": None},
}
LINKS = {"job_templates": ("credentials",), NODES: ("success_nodes", "failure_nodes", "always_nodes")}
ACTIONS = {
    "job_templates": ("survey_spec",),
    "workflow_job_templates": ("survey_spec",),
    NODES: ("create_approval_template",),
}
UNIFIED = ("projects", "job_templates", "workflow_job_templates")
QUESTION_TYPES = ("text", "textarea", "password", "multiplechoice", "multiselect", "integer", "float")


class Rejected(Exception):
    """Its arguments are the status and the body."""


class Awx:
    def __init__(self, playbooks):
        self.playbooks = playbooks  # those of every project
        self.objects, self.surveys, self.links = {}, defaultdict(dict), defaultdict(list)

    def add(self, collection, **fields):
        number = len(self.objects) + 1
        kind = "inventory" if collection == "inventories" else collection.removesuffix("s")
        own = {"id": number, "type": kind, "url": f"{ROOT}{collection}/{number}/"}
        self.objects[number] = {**DEFAULTS.get(collection, {}), **fields, **own}
        return self.objects[number]

    def find(self, collection, **wanted):
        collections = UNIFIED if collection == "unified_job_templates" else (collection,)
        return [
            item
            for item in self.objects.values()
            if _collection_of(item) in collections and all(str(item.get(key)) == str(wanted[key]) for key in wanted)
        ]

    # The API

    def answer(self, request):
        try:
            if request.headers.get("Authorization") != f"Bearer {TOKEN}":
                raise Rejected(401, {"detail": "No valid token."})
            path = urlsplit(request.target).path.removeprefix(ROOT).strip("/").split("/")
            code, body = self._route(request.method, request.query, json.loads(request.body or "{}"), *path)
        except Rejected as rejected:
            code, body = rejected.args
        return code, b"" if body is None else body, HEADERS

    def _route(self, method, query, body, collection, number=None, below=None):
        if number is None:
            if method == "GET":
                return 200, self._page(self.find(collection, **query))
            return 201, self._shown(self.add(collection, **self._valid(collection, body)))
        found = self.find(collection, id=number)
        if not found or below not in (None, *LINKS.get(collection, ()), *ACTIONS.get(collection, ())):
            raise Rejected(404, {"detail": "Not found."})
        (item,) = found
        if below is None:
            if method == "PATCH":
                item.update(self._valid(collection, {**item, **body}))
            return 200, self._shown(item)
        if below == "survey_spec":
            if method == "GET":
                return 200, self.surveys[item["id"]]
            self.surveys[item["id"]] = _valid_survey(body)
            return 200, None
        if below == "create_approval_template":
            approval = self.add(APPROVALS, **body)
            item["unified_job_template"] = approval["id"]
            return 201, self._shown(approval)
        linked = self.links[item["id"], below]
        if method == "GET":
            return 200, self._page([self.objects[other] for other in linked])
        (linked.remove if body.get("disassociate") else linked.append)(body["id"])
        return 204, None

    def _valid(self, collection, fields):
        if collection != "job_templates":
            return fields
        if fields.get("playbook") not in self.playbooks:
            raise Rejected(400, {"playbook": ["The project has no such playbook."]})
        # Read-only, whatever was sent.
        return {**fields, "organization": self.objects[fields["project"]]["organization"]}

    def _page(self, items):
        return {"count": len(items), "next": None, "previous": None, "results": [self._shown(item) for item in items]}

    def _shown(self, item):
        collection = _collection_of(item)
        related = {name: f"{item['url']}{name}/" for name in (*LINKS.get(collection, ()), *ACTIONS.get(collection, ()))}
        if item.get("unified_job_template"):
            related["unified_job_template"] = self.objects[item["unified_job_template"]]["url"]
        return {**item, "related": related}

    # Launching

    def launch(self, template, answers):
        """The extra variables of the job, or workflow job, that these answers start."""
        questions = {question["variable"]: question for question in self._questions(template)}
        for name, question in questions.items():
            if not (_accepts(question, answers[name]) if name in answers else not question["required"]):
                raise Rejected(400, {"variables_needed_to_start": [name]})
        return self._extra_variables(template, {name: answers[name] for name in answers if name in questions})

    def launch_workflow(self, workflow, answers):
        """Each template that runs if all succeed, in order, with its job's extra variables. An approval has None."""
        handed_on = self.launch(workflow, answers)
        nodes = [node["id"] for node in self.find(NODES, workflow_job_template=workflow["id"])]
        children = {child for node in nodes for kind in LINKS[NODES] for child in self.links[node, kind]}
        due = [node for node in nodes if node not in children]
        while due:
            node = self.objects[due.pop(0)]
            template = self.objects.get(node["unified_job_template"])
            if template:
                # A workflow's variables reach the job whether or not its template asks for them.
                is_approval = _collection_of(template) == APPROVALS
                yield template, None if is_approval else self._extra_variables(template, handed_on)
            for kind in ("success_nodes" if template else "failure_nodes", "always_nodes"):
                due += self.links[node["id"], kind]

    def _questions(self, template):
        return self.surveys[template["id"]].get("spec", ()) if template["survey_enabled"] else ()

    def _extra_variables(self, template, given):
        defaults = {
            question["variable"]: question["default"]
            for question in self._questions(template)
            if _accepts(question, question.get("default"))
        }
        return {**json.loads(template["extra_vars"] or "{}"), **defaults, **given}


def _collection_of(item):
    return item["url"].split("/")[3]


def _accepts(question, answer):
    """Empty text is an answer like any other, also to a required question."""
    if question["type"] == "multiplechoice":
        return answer in question["choices"]
    assert question["type"] == "text", "the stand-in knows no other type's answers"
    return isinstance(answer, str) and question.get("min", 0) <= len(answer) <= question.get("max", len(answer))


def _valid_survey(survey):
    def has(part, **types):
        return all(isinstance(part.get(name), kind) for name, kind in types.items())

    def is_valid(question):
        return (
            has(question, type=str, question_name=str, variable=str, required=bool)
            and question["type"] in QUESTION_TYPES
            and (not question["type"].startswith("multi") or "choices" in question)
        )

    if not (
        has(survey, name=str, description=str, spec=list) and survey["spec"] and all(map(is_valid, survey["spec"]))
    ):
        raise Rejected(400, {"error": "The survey is malformed."})
    if len({question["variable"] for question in survey["spec"]}) < len(survey["spec"]):
        raise Rejected(400, {"error": "Two questions have one variable."})
    return survey


@contextlib.contextmanager
def running(playbooks):
    """With what examples/awx/setup.yml expects to find."""
    awx = Awx(playbooks)
    organization = awx.add("organizations", name="Default")["id"]
    for collection, name in (
        ("projects", "CPU manager"),
        ("inventories", "Kubernetes nodes"),
        ("credentials", "Node SSH"),
        ("credentials", "Kubernetes API"),
        ("execution_environments", "CPU manager"),
    ):
        awx.add(collection, name=name, organization=organization)
    with serving(awx.answer) as server:
        awx.url, awx.requests = server.url, server.requests
        yield awx
