"""Holds the table of operators against the targets, the runtime's schemas and docs/operators.md."""

import pytest
from node_cases import newest_opset
from targets import TARGETS

from tools import operators

pytestmark = pytest.mark.skipif(not operators.PRINTER.exists(), reason="needs a build made by ./dev")

TYPE_NAMES = {
    f"{short}{bits}": f"{long}{bits}"
    for short, long in [("f", "float"), ("i", "int"), ("u", "uint")]
    for bits in (4, 8, 16, 32, 64)
} | {"bool": "bool"}
EXACT_TYPES = {*operators.GROUPS["integers"], "bool"}

# Versions of our operators that we decline, as in "Cast-28", each with the reason.
DECLINED_VERSIONS = {}
# Optional inputs that decline a node which has them.
DECLINED_INPUTS = {
    "com.microsoft GatedAdd-1": {"gate_weight"},
    "com.microsoft GatedDeltaNet-1": {"capture_count", "state_update_active"},
    "com.microsoft QMoE-1": {f"fc{layer}_act_{scale}" for layer in (1, 2) for scale in ("scale", "block_scale")},
}


def rows_by_schema():
    """Each schema of one of our operators that the runtime loads, as a label, with the rows that cover it."""
    for domain, name in sorted({(row.domain, row.name) for row in operators.table()}):
        for schema in operators.schemas_of(domain, name):
            if schema.since_version <= newest_opset():
                rows = [row for row in operators.table() if schema in row.schemas()]
                yield f"{domain} {name}-{schema.since_version}".strip(), schema, rows


def test_table_has_every_target():
    assert len(TARGETS) == 241
    assert sorted(TARGETS.keys() - {(row.domain, row.name) for row in operators.table()}) == []


def test_every_row_has_a_schema():
    assert [row for row in operators.table() if not row.schemas()] == []


def test_every_version_is_taken_or_listed_as_declined():
    """After an upgrade of the runtime, this lists the schemas to read before kNewestOpset is raised."""
    assert [label for label, _, rows in rows_by_schema() if len(rows) != (label not in DECLINED_VERSIONS)] == []


def test_no_row_claims_a_version_that_the_runtime_has_not_shown():
    assert operators.newest_opset() <= newest_opset()


def test_rows_read_every_input():
    unread = {
        label: {each.name for each in schema.inputs[row.inputs :]} - DECLINED_INPUTS.get(label, set())
        for label, schema, rows in rows_by_schema()
        for row in rows
    }
    assert {label: names for label, names in unread.items() if names} == {}


def test_rows_have_directml_types_and_all_integers():
    missing = []
    for label, schema, rows in rows_by_schema():
        directml = {TYPE_NAMES[name] for name in TARGETS.get((schema.domain, schema.name), ()) if name in TYPE_NAMES}
        wanted = ({"float16", "float32"} | directml | EXACT_TYPES) & operators.schema_types(schema)
        missing += [(label, sorted(wanted - row.types)) for row in rows if wanted - row.types]
    assert missing == []


def test_document_is_current():
    assert operators.DOCUMENT.read_text() == operators.document(), "run ./dev python -m tools.operators"
