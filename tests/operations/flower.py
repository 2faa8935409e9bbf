import httpx

from tests.support.waiting import DEADLINE, eventually


class Flower(httpx.Client):
    """A new Flower of the cluster, signed in to once it hears the workers."""

    def __init__(self, cluster):
        self.url = f"http://127.0.0.1:{cluster.add_flower().port}"
        auth = ("admin", cluster.token)
        super().__init__(base_url=self.url, auth=auth, timeout=DEADLINE, trust_env=False)

    def __enter__(self):
        super().__enter__()
        eventually(lambda: self.get("/api/workers?status=1").json(), what="Flower to hear")
        return self

    def jobs(self, **fields):
        jobs = self.get("/api/tasks").raise_for_status().json().values()
        return [job for job in jobs if fields.items() <= job.items()]

    def wait(self, state, **fields):
        """The one job with these fields, once it is in `state`."""
        [job] = eventually(lambda: self.jobs(state=state, **fields), what=f"{state} {fields}")
        return job
