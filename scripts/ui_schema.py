"""Prints the JSON Schema of the Python records that the browser reads."""

import json

from pydantic import create_model
from pydantic.json_schema import GenerateJsonSchema

from cyclotron_actors.domain.budget import Limits
from cyclotron_actors.domain.ideas import Idea
from cyclotron_actors.domain.ledger import Measurements
from cyclotron_actors.server.schema import RECORDS
from cyclotron_actors.server.trace_export import Recording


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


read = (*RECORDS, Idea, Limits, Measurements, Recording)
records = create_model("Records", **{record.__name__: record for record in read})
print(json.dumps(records.model_json_schema(mode="serialization", schema_generator=AsSent)))
