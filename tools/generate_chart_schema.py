"""Generate the chart's values.schema.json: `python tools/generate_chart_schema.py`.

Its `settings` come from the settings models, so that Helm rejects the same values as the services.
"""

import json
from pathlib import Path
from typing import Any

from masthead.settings import SECTIONS

Schema = dict[str, Any]

SCHEMA_FILE = Path(__file__).parents[1] / "charts/masthead/values.schema.json"
SERVICES = ("ingest", "tiler", "encoder", "scorer", "detector", "assist", "fuser", "evaluation", "gateway")
CLIENT_ONLY_SECTIONS = ("client", "outputs")
CHART_MANAGED_PREFIXES = {
    "cluster": ("metrics_",),
    "gateway": ("host", "port", "tls_"),
    "grpc": ("host", "port", "health_port", "tls_", "allow_unauthenticated"),
    "kafka": ("servers", "sasl_", "username", "tls"),
    "redis": ("host", "port", "frame_servers", "username", "tls"),
    "runtime": ("device",),
    "topics": ("create",),
}
"""Prefixes of the field names, by section."""
CHART_REQUIRED_FIELDS = {
    "cluster": ["prefix", "connect_timeout_s", "shutdown_grace_s"],
    "topics": ["partitions"],
}


def build_record(**fields: Schema) -> Schema:
    """Every field is required, so that a `null` value cannot remove one that a template reads."""
    return build_object(**fields) | {"required": list(fields)}


def build_object(**fields: Schema) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": fields}


def build_array(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def build_string(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^({pattern})$"}


def build_enum(*choices: object) -> Schema:
    return {"enum": list(choices)}


def build_integer(minimum: int, maximum: int = 10_000) -> Schema:
    return {"type": "integer", "minimum": minimum, "maximum": maximum}


def build_reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


BOOLEAN, STRING, OBJECT = {"type": "boolean"}, {"type": "string"}, {"type": "object"}
STRING_MAP = {"type": "object", "additionalProperties": STRING}
NAME = build_string("|[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
SIZE = build_string(r"[0-9.]+[kKMGT]i?")
ADDRESS = build_string(r"[A-Za-z0-9._-]+:[0-9]{1,5}")
QUANTITIES = {
    "type": "object",
    "propertyNames": {"pattern": "^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$"},
    "additionalProperties": {"type": ["string", "number"]},
}
RESOURCES = build_object(requests=QUANTITIES, limits=QUANTITIES, claims=build_array(OBJECT))
TOLERATIONS = build_array(
    build_object(
        key=STRING, operator=STRING, value=STRING, effect=STRING, tolerationSeconds={"type": "integer"}
    )
)
PEERS = build_array(
    build_object(podSelector=OBJECT, namespaceSelector=OBJECT, ipBlock=OBJECT) | {"minProperties": 1}
)
EGRESS = build_array(build_object(to=PEERS, ports=build_array(OBJECT)))
REPOSITORY, TAG = r"[A-Za-z0-9][A-Za-z0-9._:/-]*", r"[A-Za-z0-9_][A-Za-z0-9_.-]*(@sha256:[0-9a-f]{64})?"
IMAGE = build_record(repository=build_string(REPOSITORY), tag=build_string(TAG))
SERVICE_OPTIONS = build_record(
    type=build_enum("ClusterIP", "NodePort", "LoadBalancer"),
    annotations=STRING_MAP,
    loadBalancerSourceRanges=build_array(STRING),
)
TLS = build_record(enabled=BOOLEAN, caSecret=NAME, clientSecret=NAME)
WORKLOAD = build_object(
    replicas=build_integer(0),
    maxReplicas=build_integer(1),
    resources=RESOURCES,
    scratchSize=SIZE,
    nodeSelector=STRING_MAP,
    tolerations=TOLERATIONS,
    affinity=build_object(nodeAffinity=OBJECT, podAffinity=OBJECT, podAntiAffinity=OBJECT),
    spreadOver=build_array(STRING),
    priorityClassName=NAME,
    podLabels=STRING_MAP,
    podAnnotations=STRING_MAP,
    env=build_array(build_object(name=STRING, value=STRING, valueFrom=OBJECT)),
    volumes=build_array(OBJECT),
    volumeMounts=build_array(OBJECT),
)


def build_settings_schema() -> Schema:
    """Secret fields are excluded, because the settings are stored in a ConfigMap."""
    sections = {}
    for name, section in SECTIONS.items():
        root_schema = section.model_json_schema()
        fields = {
            field: _simplify_schema(schema, root_schema.get("$defs", {}))
            for field, schema in root_schema["properties"].items()
            if not field.startswith(CHART_MANAGED_PREFIXES.get(name, ()))
            and "writeOnly" not in json.dumps(schema)
        }
        if name not in CLIENT_ONLY_SECTIONS:
            sections[name] = build_object(**fields)
    for name, required in CHART_REQUIRED_FIELDS.items():
        sections[name]["required"] = required
    return build_object(**sections) | {"required": list(CHART_REQUIRED_FIELDS)}


def _simplify_schema(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """Convert to draft 7 without references, annotations or null, which TOML cannot represent."""
    if "$ref" in schema:
        return _simplify_schema(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        choices = [
            _simplify_schema(each, definitions) for each in schema["anyOf"] if each != {"type": "null"}
        ]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    simplified = {}
    for key, value in schema.items():
        if key == "properties":
            simplified[key] = {name: _simplify_schema(each, definitions) for name, each in value.items()}
        elif key == "prefixItems":
            simplified["items"] = [_simplify_schema(each, definitions) for each in value]
        elif key not in ("title", "description", "default", "format"):
            simplified[key] = _simplify_schema(value, definitions) if isinstance(value, dict) else value
    return simplified


def generate_schema() -> str:
    values = build_record(
        fullnameOverride=build_string("|[a-z]([a-z0-9-]{0,38}[a-z0-9])?"),
        image=build_record(
            repository=build_string(f"|{REPOSITORY}"),
            tag=build_string(f"|{TAG}"),
            pullPolicy=build_enum("Always", "IfNotPresent", "Never"),
        ),
        imagePullSecrets=build_array(build_record(name=NAME)),
        settings=build_settings_schema(),
        credentials=build_record(existingSecret=NAME),
        serviceDefaults={"allOf": [build_reference("workload"), {"required": list(WORKLOAD["properties"])}]},
        services=build_record(**dict.fromkeys(SERVICES, build_reference("workload"))),
        disruptionBudgets=BOOLEAN,
        podSecurityContext=build_object(
            **dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"], build_integer(0, 2**31 - 1)),
            **dict.fromkeys(["seccompProfile", "seLinuxOptions", "appArmorProfile"], OBJECT),
            runAsNonRoot=BOOLEAN,
            fsGroupChangePolicy=STRING,
            supplementalGroups=build_array({"type": "integer"}),
        ),
        gpu=build_record(
            enabled=BOOLEAN,
            shared=BOOLEAN,
            image=build_record(repository=build_string(f"|{REPOSITORY}"), tag=build_string(f"|{TAG}")),
            resources=RESOURCES,
            resource=build_string(r"[a-z0-9.-]+/[A-Za-z0-9._-]+"),
            runtimeClassName=NAME,
            nodeSelector=STRING_MAP,
            tolerations=TOLERATIONS,
        ),
        models=build_record(volume=OBJECT | {"maxProperties": 1}),
        grpc=build_record(service=SERVICE_OPTIONS, tls=build_record(existingSecret=NAME, caKey=STRING)),
        console=build_record(
            existingSecret=NAME,
            service=SERVICE_OPTIONS,
            ingress=build_record(
                enabled=BOOLEAN, className=NAME, host=NAME, tlsSecret=NAME, annotations=STRING_MAP
            ),
        ),
        kafka=build_record(
            servers=build_array(ADDRESS),
            sasl=build_record(
                mechanism=build_enum("", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"), existingSecret=NAME
            ),
            tls=TLS,
            adminSecret=NAME,
            bundled=build_record(
                image=IMAGE, resources=RESOURCES, persistence=BOOLEAN, storageSize=SIZE, storageClass=NAME
            ),
        ),
        redis=build_record(
            host=build_string("[A-Za-z0-9._-]*"),
            port=build_integer(1, 65535),
            frameServers=build_array(ADDRESS),
            username=STRING,
            existingSecret=NAME,
            tls=TLS,
            bundled=build_record(
                image=IMAGE,
                frameShards=build_integer(0, 99),
                maxMemory=build_string("[0-9]+[mg]b"),
                resources=RESOURCES,
            ),
        ),
        relay=build_record(enabled=BOOLEAN, image=IMAGE, service=SERVICE_OPTIONS, resources=RESOURCES),
        autoscaling=build_record(
            mode=build_enum("none", "keda", "hpa", "external"),
            lagPerReplica=build_integer(1, 1_000_000),
            busyShare={"type": "number", "minimum": 0.05, "maximum": 1},
            streamsPerReplica=build_integer(1),
            scaleDownAfterSeconds=build_integer(0, 3600),
            keda=build_record(
                prometheusAddress=build_string(r"https?://[^\s@]+"),
                prometheusMetadata=STRING_MAP,
                prometheusAuthentication=NAME,
            ),
            hpa=build_record(metrics=build_enum("cpu", "external")),
        ),
        monitoring=build_record(
            serviceMonitor=build_enum(True, False, "auto"),
            alertRules=build_enum(True, False, "auto"),
            labels=STRING_MAP,
            dashboard=BOOLEAN,
            dashboardLabels=STRING_MAP,
        ),
        networkPolicy=build_record(
            enabled=BOOLEAN,
            **dict.fromkeys(["clients", "monitoring", "kafkaClients", "cotPeers"], PEERS),
            kedaNamespace=NAME,
            serverEgress=EGRESS,
            sourceEgress=EGRESS,
        ),
    )
    values["properties"]["global"] = OBJECT  # Helm passes `global` to a subchart.
    root_schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Generated by tools/generate_chart_schema.py.",
        **values,
        "definitions": {"workload": WORKLOAD},
    }
    return json.dumps(root_schema, indent=1) + "\n"


if __name__ == "__main__":
    SCHEMA_FILE.write_text(generate_schema(), encoding="utf-8")
