"""Prints what botocore makes of each environment on standard input: the keys, the region and S3's endpoint."""
import json
import os
import sys

import botocore.session
from botocore.configprovider import ConfiguredEndpointProvider

base = dict(os.environ)
for case in json.load(sys.stdin):
    os.environ.clear()
    os.environ.update(base, **case["Env"])
    try:
        session = botocore.session.Session(profile=case["Profile"] or None)
        keys = session.get_credentials().get_frozen_credentials()
        endpoint = None
        if not session.get_config_variable("ignore_configured_endpoint_urls"):
            endpoint = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide()
        print(*filter(None, [keys.access_key, keys.secret_key, keys.token, session.get_config_variable("region"), endpoint]))
    except Exception as error:
        print(type(error).__name__)
