"""Prints the JSON Schema of the Python records that the browser reads."""

import json

from pydantic import create_model
from pydantic.json_schema import GenerateJsonSchema

from cyclotron_actors.domain.definition import CyclotronDefinition
from cyclotron_actors.domain.ideas import Idea
from cyclotron_actors.domain.ledger import Measurements
from cyclotron_actors.domain.status import Status
from cyclotron_actors.server.trace_details import Details
from cyclotron_actors.server.trace_export import Recording
from cyclotron_actors.server.trace_outline import Outline

RECORDS = (Status, CyclotronDefinition, Idea, Measurements, Outline, Details, Recording)


class AsSent(GenerateJsonSchema):
    """The server writes every field, also one that has a default."""

    def field_is_required(self, field, total):
        return True

    def field_title_should_be_set(self, schema):
        return False

    def tuple_schema(self, schema):
        found = super().tuple_schema(schema)
        if "prefixItems" in found:  # The generator of TypeScript reads draft 7.
            found["items"] = found.pop("prefixItems")
        return found


records = create_model("Records", **{record.__name__: record for record in RECORDS})
print(json.dumps(records.model_json_schema(mode="serialization", schema_generator=AsSent)))
