import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz import properties


@pytest.mark.parametrize("reader", ["journal", "document", "gzipped", "ledger"])
@settings(max_examples=500)
@given(data=st.data())
def test_the_readers_properties_hold(reader, data):
    words = st.lists(st.sampled_from(properties.WORDS[reader]) | st.binary(max_size=2), max_size=20)
    getattr(properties, reader)(b"".join(data.draw(words)))
