import pytest
from fastapi.routing import APIRoute, iter_route_contexts

from midflight_api.app import create_app
from midflight_api.guard import GuardedRoute
from midflight_api.openapi import OPEN_PATHS
from midflight_shared.access.callers import Caller, authorize
from midflight_shared.access.roles import Permission
from midflight_shared.access.tokens import ADMIN
from midflight_shared.errors import Refusal

WITHOUT_DATA = {
    "/sign-in",
    "/sign-in/start",
    "/sign-in/token",
    "/sign-in/revoke",
    *OPEN_PATHS,
    "/openapi.json",
    "/",
    "/console",
}


def test_every_route_declares_a_permission_and_none_writes_with_a_readers():
    routes = [found.route for found in iter_route_contexts(create_app(None).routes)]
    guarded = [route for route in routes if route.path not in WITHOUT_DATA]
    assert sum(isinstance(route, APIRoute) for route in guarded) > 50
    for route in guarded:
        assert isinstance(route, GuardedRoute), route.path
        assert route.permission, route.path
        if route.methods != {"GET"}:
            assert route.permission in (Permission.WORK, Permission.ADMINISTER), route.path


@pytest.mark.parametrize(
    ("caller", "permission"),
    [(ADMIN, None), *((Caller("later", "auditor"), permission) for permission in Permission)],
)
def test_what_is_not_granted_is_refused(caller, permission):
    with pytest.raises(Refusal) as refused:
        authorize(caller, permission)
    assert refused.value.status == 403
