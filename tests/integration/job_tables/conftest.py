import uuid

import pytest

from tests.support.job_tables import TABLES, App
from tests.support.postgres import Database


@pytest.fixture
def new_app(cluster):
    made = []

    def make(framework):
        made.append(App.after_outage(cluster, framework))
        return made[-1]

    yield make
    for app in made:
        app.database.drop()


@pytest.fixture(params=TABLES)
def app(request, new_app):
    return new_app(request.param)


@pytest.fixture
def oban(new_app):
    return new_app("oban")


@pytest.fixture
def boss(new_app):
    return new_app("pg-boss")


@pytest.fixture
def graphile(new_app):
    return new_app("graphile-worker")


@pytest.fixture
def procrastinate(new_app):
    return new_app("procrastinate")


@pytest.fixture
def role(cluster):
    name = f"role_{uuid.uuid4().hex}"
    Database(cluster, "postgres").sql(f"CREATE ROLE {name} LOGIN")
    return name
