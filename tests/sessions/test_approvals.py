from concurrent.futures import ThreadPoolExecutor

from tests.support.sessions import problem, scripted


def ask_to_write(api, **options):
    session, agent = scripted(api, **options)
    turn = api.prompt(session, "write out.txt")
    return session, turn, agent.folder.parent / "out.txt"


def test_an_approval_raised_with_nobody_attached_is_answerable_on_any_node(cluster, api):
    session, turn, file = ask_to_write(api)
    other = cluster.apis[1].api
    approval = other.wait_approval(session)
    assert api.session(session)["status"] == "waiting"
    assert not file.exists()
    other.answer(approval, "allow")
    assert api.wait_turn(turn, "completed")["text"] == "wrote"
    assert file.exists()
    assert api.items("/v1/approvals", session_id=session["id"]) == []


def test_the_first_answer_wins(cluster, api):
    session, turn, file = ask_to_write(api)
    path = f"/v1/approvals/{api.wait_approval(session)['id']}"

    def vote(node, decision):
        return node.api.post(path, json={"decision": decision})

    with ThreadPoolExecutor() as pool:
        allow, deny = pool.map(vote, cluster.apis, ("allow", "deny"))
    problem(deny if allow.is_success else allow, 409, "approval_resolved")
    api.wait_turn(turn, "completed")
    assert file.exists() == allow.is_success
    assert len(api.events(session, "approval.resolved")) == 1


def test_expiry_denies(own_cluster):
    api = own_cluster(settings={"APPROVAL_TIMEOUT_SECONDS": 0.3}).api
    session, turn, file = ask_to_write(api)
    assert api.wait_turn(turn, "completed")["text"] == "denied"
    [resolved] = api.events(session, "approval.resolved")
    assert (resolved["data"]["decision"], resolved["data"]["cause"]) == ("deny", "expired")
    assert not file.exists()


def test_an_interrupt_withdraws_the_question(api):
    session, turn, file = ask_to_write(api)
    approval = api.wait_approval(session)
    api.interrupt(session)
    api.wait_turn(turn, "interrupted")
    late = api.post(f"/v1/approvals/{approval['id']}", json={"decision": "allow"})
    problem(late, 409, "approval_resolved")
    assert not file.exists()


def test_a_tightening_denies_a_pending_approval(api):
    agent = api.create_agent("scripted")
    session, turn, file = ask_to_write(api, agent=agent)
    approval = api.wait_approval(session)
    api.configure_agent(agent, max_permission_mode="read_only")
    late = api.post(f"/v1/approvals/{approval['id']}", json={"decision": "allow"})
    assert problem(late, 409, "approval_resolved")["decision"] == "deny"
    assert api.wait_turn(turn, "completed")["text"] == "denied"
    assert not file.exists()


def test_a_tightening_at_the_next_turn_leaves_a_pending_approval(api):
    session, turn, file = ask_to_write(api)
    approval = api.wait_approval(session)
    api.configure(session, when="next_turn", permission_mode="read_only")
    api.answer(approval, "allow")
    api.wait_turn(turn, "completed")
    assert file.exists()


def test_nobody_can_approve_a_write_in_a_read_only_session(api):
    session, _ = scripted(api, permission_mode="read_only")
    assert api.run(session, "ask")["text"] == "reject_once"
    assert api.events(session, "approval.resolved")[0]["data"]["cause"] == "policy"
