"""What Codex may send that is left out on purpose, and why.

A test holds these lists and the code against the schema that Codex generates.
"""


def _because(reason: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), reason)


NOTIFICATIONS = {
    **_because(
        "The finished item has the whole of it",
        """item/commandExecution/outputDelta item/fileChange/outputDelta item/plan/delta
        item/fileChange/patchUpdated item/mcpToolCall/progress turn/diff/updated
        thread/compacted""",
    ),
    **_because(
        "The call that caused it is shown, with its result",
        """item/commandExecution/terminalInteraction hook/started hook/completed
        item/autoApprovalReview/started item/autoApprovalReview/completed
        autoApprovalReview/strictReviewRequired""",
    ),
    **_because(
        "It repeats a reply, or what the turn's own notifications say",
        """thread/started thread/status/changed thread/settings/updated thread/closed
        account/updated account/login/completed""",
    ),
    **_because(
        "midflight checks these itself, at the start and before each turn",
        "mcpServer/startupStatus/updated skills/changed",
    ),
    **_because(
        "It is about the login, which sessions share; a failure fails the turn",
        """account/rateLimits/updated account/gatewayOAuth/changed model/verification
        modelProvider/authRecoveryStarted modelProvider/authRecoveryCompleted""",
    ),
    **_because(
        "It is for Codex's own user interfaces, and changes nothing in the conversation",
        """thread/readState/changed thread/name/updated thread/section/changed
        thread/attachment/updated thread/project/updated project/changed app/list/updated
        turn/moderationMetadata model/safetyBuffering/updated remoteControl/status/changed
        deprecationNotice""",
    ),
    **_because(
        "It follows a request that midflight never makes",
        """thread/archived thread/unarchived thread/deleted thread/reverted thread/queue/changed
        thread/prediction/updated thread/environment/connected thread/environment/disconnected
        command/exec/outputDelta process/outputDelta process/exited fs/changed
        mcpServer/oauthLogin/completed mcpServer/event/stream/notification
        externalAgentConfig/import/progress externalAgentConfig/import/completed
        fuzzyFileSearch/sessionUpdated fuzzyFileSearch/sessionCompleted
        thread/realtime/started thread/realtime/itemAdded thread/realtime/item/started
        thread/realtime/item/transcript/delta thread/realtime/item/completed
        thread/realtime/transcript/delta thread/realtime/transcript/done thread/realtime/sdp
        thread/realtime/outputAudio/delta thread/realtime/error thread/realtime/closed""",
    ),
    **_because("Goals are turned off", "thread/goal/updated thread/goal/cleared"),
    **_because(
        "Workers do not run on Windows",
        "windows/worldWritableWarning windowsSandbox/setupCompleted",
    ),
}

# Each gets an error reply.
REQUESTS = {
    **_because(
        "It is sent only to a client that offers this, which midflight does not",
        """item/tool/call account/chatgptAuthTokens/refresh attestation/generate
        currentTime/read""",
    ),
    **_because("It belongs to the older protocol", "applyPatchApproval execCommandApproval"),
}

ITEMS = {
    **_because(
        "It follows a request that midflight never makes",
        "functionCallOutput dynamicToolCall enteredReviewMode exitedReviewMode",
    ),
}
