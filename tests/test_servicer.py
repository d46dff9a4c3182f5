"""The servicer through grpcio-testing: statuses, streams and pages."""

import grpc_testing
import pytest
from grpc import StatusCode

from memfold_proto import api_pb2 as api
from rig import tree

SERVICE = api.DESCRIPTOR.services_by_name["Memfold"]
GLOBAL = api.StoreRef(name="global")


@pytest.fixture
def call(a):
    """Returns (the response or the list of events, the status code, its message)."""
    server = grpc_testing.server_from_dictionary({SERVICE: a.servicer}, grpc_testing.strict_real_time())

    def invoke(name, request):
        method = SERVICE.methods_by_name[name]
        if not method.server_streaming:
            response, _, code, details = server.invoke_unary_unary(method, (), request, None).termination()
            return response, code, details
        rpc = server.invoke_unary_stream(method, (), request, None)
        _, code, details = rpc.termination()
        events = []
        while code == StatusCode.OK and not (events and events[-1].HasField("result")):
            events.append(rpc.take_response())
        return events, code, details

    return invoke


@pytest.mark.parametrize(
    ("source", "target", "code"),
    [
        ("global", "shop", StatusCode.INVALID_ARGUMENT),
        ("shop", "global", StatusCode.INVALID_ARGUMENT),
        ("shop", "shop", StatusCode.INVALID_ARGUMENT),
        ("twin", "shop", StatusCode.INVALID_ARGUMENT),
        ("", "shop", StatusCode.INVALID_ARGUMENT),
        ("nothing", "shop", StatusCode.NOT_FOUND),
        ("blog", "../shop", StatusCode.NOT_FOUND),
        ("retired", "blog", StatusCode.FAILED_PRECONDITION),
        ("blog", "retired", StatusCode.FAILED_PRECONDITION),
    ],
)
def test_a_refused_merge_has_the_fitting_status_and_no_side_effect(a, call, source, target, code):
    for label in "shop", "blog", "retired", "twin", "twin":
        a.new_store(label)
    a.merge("retired", "shop")
    before = tree(a.stores_dir, derived=True), a.log()
    assert call("Merge", api.MergeRequest(source=source, target=target))[1] == code
    assert (tree(a.stores_dir, derived=True), a.log()) == before


def test_long_work_streams_progress_and_then_one_result(a, call):
    source, target = a.new_store("old"), a.new_store("shop")
    events, code, _ = call("Merge", api.MergeRequest(source=source[8:16].lower(), target="SH"))
    assert (code, events[0].WhichOneof("event"), events[-1].result.target) == (StatusCode.OK, "progress", target)


@pytest.mark.parametrize(
    ("name", "message", "code", "cause"),
    [
        ("Remember", api.RememberRequest(store=GLOBAL, text=" \n"), StatusCode.INVALID_ARGUMENT, "empty"),
        ("Remember", api.RememberRequest(store=GLOBAL, text="x" * (2 << 20)), StatusCode.INVALID_ARGUMENT, "1 MiB"),
        ("Remember", api.RememberRequest(store=GLOBAL, text="x", key="a\nb"), StatusCode.INVALID_ARGUMENT, "key"),
        ("Resolve", api.ResolveRequest(store=api.StoreRef(directory="rel")), StatusCode.INVALID_ARGUMENT, "absolute"),
        ("ShowFact", api.FactRequest(id="ffffffff"), StatusCode.NOT_FOUND, "ffffffff"),
        ("Undo", api.UndoRequest(change=""), StatusCode.NOT_FOUND, "memfold log"),
        ("RemoveStore", api.RemoveStoreRequest(store=GLOBAL), StatusCode.INVALID_ARGUMENT, "global"),
        ("MergeScan", api.MergeScanRequest(explain=["global"]), StatusCode.INVALID_ARGUMENT, "two"),
    ],
)
def test_bad_input_gets_a_status_that_names_the_cause(a, call, name, message, code, cause):
    _, found, details = call(name, message)
    assert (found, cause in details, a.log()) == (code, True, [])


def test_lists_come_in_pages_that_miss_and_repeat_nothing(a, call):
    written = [a.remember(f"fact {number}", "global") for number in range(7)]
    for fact in written[:3]:
        a.forget(fact.id)
    for name, request, field, count in (
        ("ListFacts", api.ListFactsRequest(store=GLOBAL, include_invalidated=True, page_size=2), "facts", 7),
        ("Log", api.LogRequest(page_size=3), "entries", 10),
        ("History", api.HistoryRequest(id=written[0].id, page_size=1), "versions", 2),
    ):
        seen = []
        while not seen or request.page_token:
            page, _, _ = call(name, request)
            assert 0 < len(getattr(page, field)) <= request.page_size
            seen += map(str, getattr(page, field))
            request.page_token = page.next_page_token
        assert len(seen) == len(set(seen)) == count
