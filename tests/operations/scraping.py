from prometheus_client.parser import text_string_to_metric_families


class Scrape(dict):
    """One reading of /metrics. `scrape("turns_total", status="failed")` sums what matches."""

    def __init__(self, api):
        response = api.get("/metrics")
        assert response.status_code == 200, response.text
        self.text = response.text
        for family in text_string_to_metric_families(self.text):
            for sample in family.samples:
                self[sample.name, frozenset(sample.labels.items())] = sample.value

    def __call__(self, name, **labels):
        return sum(
            value
            for (found, has), value in self.items()
            if found == f"midflight_{name}" and has >= set(labels.items())
        )
