"""GraphQL, where the method says nothing. graphql-core runs the requests, and each payment that it makes is counted."""

import json
from urllib.parse import urlencode

import pytest

from support.applications import Bills, example
from support.host import CONFIRMED, NOT_SENT, REJECTED, WAITING
from support.marks import cases
from support.steps import click, effect, http, visit

PAY, READ = Bills.PERSISTED, "{ balance }"
BOTH = 'query Look { balance } mutation Pay { pay(number: "7") { paid } }'
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def shop():
    with Bills() as bills:
        yield bills


def test_queries_pass_and_the_mutation_waits(host, shop):
    bill = example("graphql", shop, bill="7")
    host.rehearsed(*bill)
    assert shop.paid == [] and "query Funds { balance }" in [request.json["query"] for request in shop.writes]
    assert 'json /variables/number = "7"' in host.statement("bill-7")

    host.approve("bill-7")
    assert [host("run", *bill).ending for _ in range(2)] == [CONFIRMED, CONFIRMED]
    assert (shop.paid, host.audited()) == (["7"], {"bill-7": "confirmed"})


def post(in_url=None, **content):
    return "POST", in_url, content


def query(source, **more):
    return post(json={"query": source, **more})


@pytest.mark.parametrize("path", ["graphql", "api"])
@cases(
    "method, in_url, content",
    alias=query('mutation { balance: pay(number: "7") { paid } }'),
    named_query=query('mutation query { pay(number: "7") { paid } }'),
    fragment=query('fragment query on Mutation { pay(number: "7") { paid } } mutation { ... { ...query } }'),
    operation_name=query(BOTH, operationName="Pay"),
    operation_name_in_url=post({"operationName": "Pay"}, json={"query": BOTH, "operationName": "Look"}),
    comment=query(f"# query {READ}\r{PAY}"),
    block_string=query(f'query A {{ bills(note: """ \\""" """) {{ paid }} }} {BOTH} # """)}}', operationName="Pay"),
    batch=post(json=[{"query": READ}, {"query": PAY}]),
    url_wins=post({"query": PAY}, json={"query": READ}),
    repeated_key=post(headers=JSON, body=f'{{"query": "{READ}", "query": {json.dumps(PAY)}}}'),
    escaped_key=post(headers=JSON, body=f'{{"query": "{READ}", "\\u0071uery": {json.dumps(PAY)}}}'),
    form=post(form={"query": PAY}),
    bare=post(headers={"Content-Type": "application/graphql"}, body=PAY),
    persisted=query(READ, extensions={"persistedQuery": {"version": 1, "sha256Hash": "00"}}),
    document_id=query(READ, documentId="1"),
    by_get=("GET", {"query": PAY}, {}),
    by_get_in_newer_syntax=("GET", {"query": 'mutation($n: String! = "7" @mark) { pay(number: $n) { paid } }'}, {}),
    persisted_by_get=("GET", {"extensions": '{"persistedQuery": {"version": 1, "sha256Hash": "00"}}'}, {}),
)
def test_no_mutation_passes_as_a_read(blank, shop, path, method, in_url, content):
    host = blank.init(shop, rules=[f"read graphql:query:{shop.url}/api#*"])
    payment = effect(http(method, f"{shop.url}/{path}" + (f"?{urlencode(in_url)}" if in_url else ""), **content))
    assert (host("run", payment).ending, shop.requests) == (WAITING, [])

    host.approve()
    assert (host("run", payment).ending, shop.paid) == (CONFIRMED, ["7"])


def test_only_the_chosen_operation_counts(host, shop):
    look = http("POST", f"{shop.url}/graphql", json={"query": BOTH, "operationName": "Look"})
    assert host("run", effect(look, http("POST", f"{shop.url}/payments"))).ending == WAITING
    assert (shop.written, shop.paid) == (["/graphql"], [])


def test_a_rule_names_the_field_and_not_its_alias(blank, shop):
    rules = [f"deny graphql:mutation:{shop.url}/graphql#pay", f"allow graphql:mutation:{shop.url}/graphql#*"]
    disguised = http("POST", f"{shop.url}/graphql", json={"query": 'mutation { note: pay(number: "7") { paid } }'})
    assert (blank.init(shop, rules=rules)("run", effect(disguised)).ending, shop.requests) == (REJECTED, [])


def test_a_query_at_another_path_is_stopped_with_the_rule_that_lets_it_pass(host, shop):
    bill, rule = (
        effect(visit(f"{shop.url}/bills.html?endpoint=/api"), click("Pay 7")),
        f"read graphql:query:{shop.url}/api#*",
    )
    result = host("run", bill)
    assert (result.ending, shop.writes) == (NOT_SENT, [])
    assert rule in result.error["hint"]

    host.change_policy("add", "--rule", rule)
    assert (host("run", bill).ending, shop.paid) == (WAITING, [])
