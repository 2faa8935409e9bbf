from midflight import Client


def test_the_client_takes_a_repository_to_a_branch(cluster, git_server):
    upstream = git_server.repository()
    with Client(cluster.url, cluster.token) as client:
        client.set_repository(upstream.name, str(upstream.path), branch_prefix="bot/")
        session = client.create_session("demo", repository=upstream.name, ref="main")
        assert session.diff().files == []
        session.prompt("hello")
        (cluster.workspaces / session.id / "README.md").write_text("one\n2\n3\n")
        turn = session.prompt("hello")
        [changed] = session.diff(turn.id).files
        published = session.publish("Count in digits")

    assert (changed.path, changed.status) == ("README.md", "modified")
    assert (changed.added, changed.removed) == (2, 1)
    assert published.branch == f"bot/{session.id}"
    assert upstream.git("log", "-1", "--format=%H %an %s", published.branch) == (
        f"{published.commit} admin Count in digits"
    )
