"""The whole GraphQL schema. `python -m cyclotron_actors.server.schema` writes it to schema.graphql."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import strawberry
from graphql import GraphQLError
from pydantic_core import to_jsonable_python
from strawberry.extensions import MaxAliasesLimiter, MaxTokensLimiter, QueryDepthLimiter
from strawberry.schema.config import StrawberryConfig
from strawberry.tools import merge_types

from ..domain.budget import Usage
from ..domain.cluster import ClusterStatus
from ..domain.decisions import Decision, Review
from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.errors import CyclotronError
from ..domain.ledger import BankedQuestion, Ledger
from ..domain.status import Status
from ..domain.versions import Version
from ..jobs.compare_report import ComparisonReport
from .catalog_commands import CatalogCommands
from .comparisons import ComparisonCommands, ComparisonQueries
from .queries import CatalogQueries, Subscription
from .review_commands import ReviewCommands
from .run_commands import RunCommands
from .trace_activity import Activity
from .trace_details import Details
from .trace_outline import Outline
from .views import Problem

SCHEMA_FILE = Path(__file__).with_name("schema.graphql")
MAX_DEPTH, MAX_ALIASES, MAX_TOKENS = 10, 30, 5000

QUERIES: tuple[type, ...] = (CatalogQueries, ComparisonQueries)
MUTATIONS: tuple[type, ...] = (CatalogCommands, RunCommands, ReviewCommands, ComparisonCommands)
RECORDS: tuple[type, ...] = (
    *(Activity, Details, Outline),
    *(BankedQuestion, ClassifierDefinition, CyclotronDefinition, Decision, Ledger, Review, Status, Usage, Version),
    *(ClusterStatus, ComparisonReport),
)
"""Each is a scalar of its own name, and travels as its JSON."""


class _Schema(strawberry.Schema):
    def process_errors(self, errors: Sequence[GraphQLError], execution_context: Any = None) -> None:
        """Gives each error a code. Only a fault of the server's own is logged, and its text stays here."""
        for error in errors:
            cause = error.original_error
            # A subscription's error has no path either.
            if cause is None or not (error.path or isinstance(cause, CyclotronError)):
                error.extensions = {"code": "InvalidQuery"}
            elif problem := Problem.of(cause):
                if not isinstance(cause, CyclotronError):
                    super().process_errors([error], execution_context)
                error.message, error.extensions = problem.message, {"code": problem.code}


schema = _Schema(
    query=merge_types("Query", QUERIES),
    mutation=merge_types("Mutation", MUTATIONS),
    subscription=Subscription,
    extensions=[
        lambda: QueryDepthLimiter(MAX_DEPTH),
        lambda: MaxAliasesLimiter(MAX_ALIASES),
        lambda: MaxTokensLimiter(MAX_TOKENS),
    ],
    config=StrawberryConfig(
        scalar_map={
            record: strawberry.scalar(
                name=record.__name__,
                description=f"The JSON of the Python record `{record.__name__}`.",
                serialize=to_jsonable_python,
            )
            for record in RECORDS
        }
    ),
)

if __name__ == "__main__":
    SCHEMA_FILE.write_text(f"{schema.as_str()}\n")
