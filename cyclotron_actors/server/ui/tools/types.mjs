// Writes src/generated from the Python records and the server's GraphQL schema.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { minifyIntrospection, outputIntrospectionFile } from "@gql.tada/internal";
import { buildSchema, introspectionFromSchema } from "graphql";
import { compile } from "json-schema-to-typescript";

const python = process.env.CYCLOTRON_PYTHON ?? "../../../.venv/bin/python";
const records = JSON.parse(execFileSync(python, ["../../../scripts/ui_schema.py"], { encoding: "utf8" }));
const bannerComment = "// Generated from the Python records by tools/types.mjs.";
const options = { bannerComment, additionalProperties: false, ignoreMinAndMaxItems: false, maxItems: 0 };
mkdirSync("src/generated", { recursive: true });
writeFileSync("src/generated/records.ts", await compile(records, "Records", options));

const schema = introspectionFromSchema(buildSchema(readFileSync("../schema.graphql", "utf8")));
const types = outputIntrospectionFile(minifyIntrospection(schema), { fileType: ".d.ts", shouldPreprocess: true });
writeFileSync("src/generated/graphql.d.ts", types);
