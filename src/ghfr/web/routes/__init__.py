"""The routes of the HTTP API.

Each route states its `operation_id`, because clients are generated from it and FastAPI would otherwise derive it from
the function's name. A route's docstring is its description in the OpenAPI schema.
"""
