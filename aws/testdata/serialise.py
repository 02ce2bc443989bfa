"""Prints a signed request for each operation of each service, as botocore would send it. It sends nothing.

usage: serialise.py EVERY   # takes one operation in EVERY, and at least one of each service
"""

import base64
import datetime
import json
import sys

import botocore.config
import botocore.session


class Caught(Exception):
    pass


def catch(request, **_):
    raise Caught(request)


def example(name, shape, depth=0):
    """Returns a value with the required members only."""
    kind = shape.type_name
    if kind == "structure":
        if getattr(shape, "is_document_type", False) or depth > 6:
            return {}
        members = shape.required_members or (list(shape.members)[:1] if shape.is_tagged_union else [])
        return {m: example(m, shape.members[m], depth + 1) for m in members}
    if kind == "list":
        return [example(name, shape.member, depth + 1)]
    if kind == "map":
        return {"key": example(name, shape.value, depth + 1)}
    if kind == "string":
        if name.lower().endswith("arn"):
            return ARNS.get(name, "arn:aws:example:us-east-1:123456789012:kind/thing")
        return shape.enum[0] if shape.enum else TEXTS.get(name, "thing")
    return {"blob": b"data", "boolean": True, "timestamp": datetime.datetime(2020, 1, 1)}.get(kind, 1)


ARNS = {
    "KvsARN": "arn:aws:cloudfront::123456789012:key-value-store/thing",
    "StreamARN": "arn:aws:kinesis:us-east-1:123456789012:stream/thing",
    "ConsumerARN": "arn:aws:kinesis:us-east-1:123456789012:stream/thing/consumer/c:1",
    "ChannelARN": "arn:aws:kinesis:us-east-1:123456789012:channel/thing",
    "ResourceARN": "arn:aws:kinesis:us-east-1:123456789012:stream/thing",
}
# The endpoints that these services would be asked for first.
DISCOVERED = {
    "timestream-query": "https://query-cell1.timestream.us-east-1.amazonaws.com",
    "timestream-write": "https://ingest-cell1.timestream.us-east-1.amazonaws.com",
}
TEXTS = {
    "AccountId": "123456789012",
    "CopySource": "other/thing",
    "PredictEndpoint": "https://realtime.machinelearning.us-east-1.amazonaws.com",
    "Statement": "DELETE FROM thing WHERE id = 1",
}

every = int(sys.argv[1])
for i, service in enumerate(botocore.session.Session().get_available_services()):
    if i % 40 == 0:
        session = botocore.session.Session()  # which keeps every model that it has read
    config = botocore.config.Config(
        parameter_validation=False,
        retries={"total_max_attempts": 1},
        # These take a bearer token, and SigV4A, which needs a library more.
        signature_version=botocore.UNSIGNED if service in ("codecatalyst", "cloudfront-keyvaluestore") else None,
    )
    client = session.create_client(
        service, "us-east-1", aws_access_key_id="AKIAEXAMPLE", aws_secret_access_key="example", config=config, endpoint_url=DISCOVERED.get(service)
    )
    client.meta.events.register("before-send", catch)
    model = client.meta.service_model
    for name in model.operation_names[::every]:
        shape = model.operation_model(name).input_shape
        line = {"service": service, "operation": name, "verb": f"{model.signing_name}:{name}"}
        try:
            client._make_api_call(name, example("", shape) if shape else {})
        except Caught as caught:
            request = caught.args[0]
            body = request.body.read() if hasattr(request.body, "read") else request.body or b""
            line["method"], line["url"] = request.method, request.url
            line["header"] = {k: v.decode() if isinstance(v, bytes) else v for k, v in request.headers.items()}
            line["body"] = base64.b64encode(body.encode() if isinstance(body, str) else body).decode()
        except Exception as error:
            line["error"] = f"{type(error).__name__}: {error}"
        print(json.dumps(line))
