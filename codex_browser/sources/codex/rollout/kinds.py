"""Kinds of record, grouped by the part that they play in a turn."""

PROMPTS = ("event:user_message", "item:UserMessage")
TURN_STARTS = ("event:task_started", "event:turn_started")
TURN_COMPLETIONS = ("event:task_complete", "event:turn_complete")
TURN_ENDS = (*TURN_COMPLETIONS, "event:turn_aborted")
REVIEW_STARTS = ("event:entered_review_mode", "item:EnteredReviewMode")
ANSWERS = ("event:agent_message", "item:AgentMessage")
REASONING = (
    "response:reasoning", "event:agent_reasoning", "event:agent_reasoning_raw_content",
    "item:Reasoning",
)  # fmt: skip
REQUESTS = tuple(
    f"response:{name}_call" for name in ("function", "custom_tool", "local_shell", "tool_search")
)
OUTPUTS = ("response:function_call_output", "response:custom_tool_call_output")
COMMAND_RESULTS = ("item:CommandExecution", "event:exec_command_end")
# Bookkeeping, and further copies of what other records say.
SILENT = frozenset({
    "blank", "session_meta", "world_state", "token_usage_record", "retained_context",
    "security_risk_score", "dynamic_tools_updated", "inter_agent_communication_metadata",
    "event:thread_settings_applied", "event:context_compacted", "event:collab_waiting_end",
    "event:guardian_assessment", "item:ContextCompaction", "item:CollabAgentToolCall",
    "response:ghost_snapshot", "response:additional_tools", "response:configuration_update",
    "response:compaction", "response:context_compaction",
})  # fmt: skip
