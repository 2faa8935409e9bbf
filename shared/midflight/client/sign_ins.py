"""The calls about people who sign in by OpenID Connect."""

from midflight.client.calling import call
from midflight.client.http import Http, path
from midflight.types import Page
from midflight.types.sign_in import SignIn


class SignInCalls:
    _http: Http

    @call
    async def sign_ins(self) -> list[SignIn]:
        """The people who have signed in."""
        return await self._http.collect(Page[SignIn], path("sign-ins"))

    @call
    async def readmit(self, name: str) -> SignIn:
        """Let a person who was revoked sign in again."""
        return await self._http.fetch(SignIn, "POST", path("sign-ins", name, "readmit"))
