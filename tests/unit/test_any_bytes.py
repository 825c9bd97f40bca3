import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz import properties


def check(reader, data):
    words = st.lists(st.sampled_from(properties.WORDS[reader]) | st.binary(max_size=2), max_size=20)
    getattr(properties, reader)(b"".join(data.draw(words)))


@pytest.mark.parametrize("reader", ["journal", "document", "gzipped", "ledger", "file_name", "rabbitmq_message"])
@settings(max_examples=500)
@given(data=st.data())
def test_the_readers_properties_hold(reader, data):
    check(reader, data)


@pytest.mark.parametrize("reader", ["notes", "reply"])
@settings(max_examples=100)
@given(data=st.data())
def test_the_properties_of_readers_of_files_and_sockets_hold(reader, data):
    check(reader, data)


@pytest.mark.parametrize("counts", [b'{"\\ud800": 1}', b'{"sent": -1}', b'{"sent": 1e300}'])
def test_an_edited_audit_trail_spoils_no_result(counts):
    properties.notes(b'{"format": 1, "run": "r", "when": "", "who": "", "why": "", "what": "", "counts": %b}' % counts)


def test_a_time_of_failure_that_is_no_number_is_passed_over():
    properties.notes(b"00ff00ff00ff00ff nan\n")
