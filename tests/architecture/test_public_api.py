"""The released names and signatures. Adding a name or an optional parameter passes."""

import inspect
from importlib import import_module
from pkgutil import resolve_name
from typing import get_args, get_origin, get_type_hints

import pytest

TOOLS = "ReadFile WriteFile EditFile Glob Grep RunShell SpawnAgents"
EXPORTS = {
    "": """Agent LLM Backend BaseTool ToolContext Context Message Role Scope Session SessionManager
        SessionView Transcript Settings settings ReconstructedCall RunSummary RunView SpawnedAgent
        find_agent_scope reconstruct_call run_summaries session_runs single_run hookimpl tool
        SessionBusyError App AskResult ConfigError LiveSession SessionConfigMismatchError
        SessionHaltedError""",
    ".llm": """LLM GenerateResponse StreamChunk ToolCallDelta StreamAccumulator accumulate_tool_calls
        StructuredResponse Message Role ToolCall Usage TextPart ImagePart ImageUrl AudioPart InputAudio
        FilePart FileData LLMTool ReasoningConfig BudgetGate LimitReached PlannedCall Models Provider
        Connection gated LLMError AuthenticationError BadRequestError ContextOverflowError
        IncompleteReplyError OutputValidationError QuotaError RateLimitError ReplyTimeoutError ServerError
        UnreachableError""",
    ".agent": """Agent Context Session SessionManager SessionMeta SessionView Transcript
        SessionConfigMismatchError MessageStore Scope NullScope RecordedScope AgentSpec TurnStep""",
    ".tools": """BaseTool ToolContext ValidationOk ValidationErr ValidationResult dispatch tool ToolError
        ToolInput ToolSource Advertiser Catalog ToolGuard GuardedCall Verdict Allow Ask Deny""",
    ".tools.builtin": f"{TOOLS} {TOOLS.replace(' ', 'Input ')}Input SubAgentSpec SkillTool SkillInput "
    "WebExtract WebFetch WebSearch",
    ".context_sources": """ContextSource Placement GitStatusSource DirectoryTreeSource AgentsMdSource
        WorkspaceSource SkillsContextSource""",
    ".audit": """read_events read_call_records read_run_records read_agent_meta CallRecordNotFoundError
        RunSummary RunView CallView ReconstructedCall ToolExecution SpawnedAgent find_agent_scope
        reconstruct_call run_summaries session_runs single_run verify_session diff_calls""",
    ".bus": "Bus Event Delta QuestionAsked RunEnded",
    ".cli": """main SlashCommand agent_option agent_options json_option yes_option configured_agent
        configured_runtime echo echo_json echo_table markdown_code markdown_text""",
    ".config": "Config Current Loader ADD AFRESH NEEDS_TRUST Narrow settings user_dir variables",
    ".context": "Context Placement",
    ".live": "Host LiveSession Runner Idle QuestionOpened Snapshot",
    ".plugins": "PluginSet Runtime Service hookimpl hookspec off_loop shared_prefix",
    ".session": "Session SessionManager SessionView Blobs History Inbox Origin Questions State Store Tasks",
    ".testing": "ScriptedModel ModelServer PluginSite Call Raw Reply call check_wiring",
    ".testing.fixtures": "GateContract StoreContract ToolContract model scripted session site workspace",
}

# What `minimal_agent_plugins.NAME.api` has.
PLUGIN_APIS = {
    "budget": "Caps Ledger OnLimit Spending",
    "compaction": "compact context_use SummaryError TooBigError",
    "environment": "Environment ReadableFolders WorkspaceTool",
    "hooks": "EventKind Events HookEvent",
    "mcp": "literal_servers register_mcp_commands",
    "models": "Ceiling",
    "permissions": "Toggles",
    "replay": "assert_replays replay",
    "rewind": "Rewinder",
    "search": "Index Document Embedder",
    "server": "Live Stored Hosted",
    "skills": "discover_skills",
    "team": "Delegate",
}

# `a` is required, `a?` optional and `a=1` has that default. After `*`, order does not matter.
SIGNATURES = {
    "LLM": "model * backend? reasoning_config? api_key? base_url? timeout? max_retries? default_headers?",
    "LLM.generate": "messages",
    "LLM.stream": "messages * include_usage=True",
    "LLM.generate_structured": "messages * schema",
    "llm.LLMTool.from_model": "model * name? description?",
    "llm.accumulate_tool_calls": "chunks",
    "Agent": "llm tools * reasoning? reasoning_config? prompt? context_sources? context_cls? max_turns=10 "
    "workspace_root? enable_skills=True session_manager?",
    "App": "* agents sessions_dir?",
    "App.serve": "host? port=8000",
    "App.a_serve": "host? port=8000",
    "Agent.create_session": "workspace_root?",
    "Agent.load_session": "session_id",
    "Agent.from_config": "",
    "Agent.ask": "prompt * session? output?",
    "Agent.run": "context * stream=False on_usage? permission_callback? reasoning=True effort?",
    "SessionManager": "* base_dir extra_sinks?",
    "SessionManager.list_sessions": "",
    "SessionManager.read_meta": "session_id",
    "SessionManager.read_messages": "session_id",
    "SessionManager.create_session": "* model backend",
    "SessionManager.load_session": "session_id * model backend",
    "Context": "* behavior_prompt? scope? context_sources? workspace_root? session?",
    "Context.add": "msg",
    "Context.project": "",
    "Context.get_messages": "",
    "Context.assemble": "",
    "SessionView.spawn": "* spawned_by task tool_call_id?",
    "Transcript.tool_calls": "name?",
    "Scope.new_context": "* behavior_prompt? context_sources? workspace_root? context_cls?",
    "ToolContext": "permission_callback? session? tool_call_id?",
    "BaseTool.invoke": "args ctx",
    "BaseTool.validate": "args ctx",
    "BaseTool.needs_permission": "args",
    "BaseTool.permission_description": "args",
    "BaseTool.render_result_for_assistant": "out",
    "BaseTool.render_parts_for_assistant": "out",
    "BaseTool.as_llm_tool": "",
    "tools.ValidationErr": "message",
    "tools.dispatch": "call tools_by_name ctx",
    "tools.builtin.ReadFile": "workspace_root read_timestamps?",
    "tools.builtin.WriteFile": "workspace_root read_timestamps?",
    "tools.builtin.EditFile": "workspace_root read_timestamps?",
    "tools.builtin.Glob": "workspace_root",
    "tools.builtin.Grep": "workspace_root",
    "tools.builtin.RunShell": "workspace_root",
    "tools.builtin.SkillTool": "skills",
    "tools.builtin.SpawnAgents": "llm available_tools workspace_root",
    "context_sources.DirectoryTreeSource": "max_depth=3",
}
AWAITED = """App.a_serve LLM.generate LLM.generate_structured llm.accumulate_tool_calls Agent.create_session
    Agent.load_session Agent.ask Context.assemble BaseTool.invoke BaseTool.validate tools.dispatch"""

FIELDS = {
    "Message": "role content=None reasoning=None tool_call_id=None tool_calls=None",
    "llm.ToolCall": "id name arguments",
    "llm.ToolCallDelta": "index id=None name=None arguments=None",
    "llm.Usage": "prompt_tokens completion_tokens total_tokens reasoning_tokens=None",
    "llm.GenerateResponse": "text reasoning? tool_calls? finish_reason? usage? raw?",
    "llm.StreamChunk": "text= reasoning= tool_calls? finish_reason? usage? raw?",
    "llm.StructuredResponse": "text reasoning parsed refusal finish_reason usage raw",
    "llm.LLMTool": "name description parameters",
    "llm.ReasoningConfig": "request_params? response_field=reasoning_content effort_param=reasoning_effort",
    "llm.ImageUrl": "url detail?",
    "llm.InputAudio": "data format",
    "llm.FileData": "file_data? filename? file_id?",
    "agent.SessionMeta": "session_id model backend created_at updated_at context_cls usage workspace_root",
    "tools.builtin.ReadFileInput": "file_path offset? limit?",
    "tools.builtin.WriteFileInput": "file_path content",
    "tools.builtin.EditFileInput": "file_path old_string new_string",
    "tools.builtin.GlobInput": "pattern path?",
    "tools.builtin.GrepInput": "pattern path? glob? type? output_mode=files_with_matches "
    "case_sensitive=False context_lines? multiline=False",
    "tools.builtin.RunShellInput": "command timeout?",
    "tools.builtin.SkillInput": "skill args?",
    "tools.builtin.SpawnAgentsInput": "agents",
    "tools.builtin.SubAgentSpec": "task tools=None max_turns=50",
}

ATTRIBUTES = {
    "Agent": "llm tools workspace_root behavior_prompt context_sources context_cls session_manager",
    "AskResult": "text output status usage cost_usd session_id",
    "Backend": "OPENAI OPENROUTER ANTHROPIC LOCALHOST",
    "Role": "SYSTEM USER ASSISTANT TOOL",
    "context_sources.Placement": "SESSION RUN CALL",
    "Context": "store scope session events system_prompt",
    "Session": "session_id session_dir model backend created_at updated_at usage workspace_root",
    "SessionView": "id workspace_root state_dir events",
    "RunSummary": "run_id started_at model backend status calls duration_ms",
    "RunView": "run_id started_at model backend status calls duration_ms tools system_prompt",
    "audit.CallView": "call_id ts input response latency_ms usage tool_executions spawned_agents",
    "ReconstructedCall": "call_id run_id ts model backend tools messages recorded_sha256 computed_sha256 "
    "unverified_reason verified",
    "audit.ToolExecution": "tool_call_id name status duration_ms children",
    "SpawnedAgent": "agent_id spawned_by task tool_call_id status duration_ms usage",
}


def find(path):
    module, _, name = path.rpartition(".") if path[0].islower() and path.count(".") else ("", "", path)
    if module and not module.islower():
        module, _, owner = module.rpartition(".")
        name = f"{owner}.{name}"
    return resolve_name(f"minimal_agent.{module}".rstrip(".") + f":{name}")


def check_defaults(words, defaults):
    """`defaults` maps each real name to its default, or to `Parameter.empty` if it is required."""
    names = [word.partition("=")[0].rstrip("?") for word in words]
    for name, word in zip(names, words, strict=True):
        assert name in defaults
        if word != name:
            assert defaults[name] is not inspect.Parameter.empty, f"{name} became required"
        if "=" in word:
            assert f"{name}={defaults[name]}" == word
    assert {name for name, value in defaults.items() if value is inspect.Parameter.empty} <= set(names)
    return names


def unpacked_keywords(function):
    """Those that a run's `**arguments: Unpack[...]` declares, with the defaults that it then has."""
    rest = inspect.signature(function).parameters.get("arguments")
    if rest is None or not hasattr(rest.annotation, "__args__") or rest.kind is not rest.VAR_KEYWORD:
        return {}
    unset = find("agent.RunOptions")()
    declared = rest.annotation.__args__[0]
    return {name: getattr(unset, name, None) for name in (get_origin(declared) or declared).__optional_keys__}


@pytest.mark.parametrize("module", EXPORTS)
def test_each_module_exports_its_names(module):
    found, top = import_module(f"minimal_agent{module}"), import_module("minimal_agent")
    assert set(EXPORTS[module].split()) <= set(found.__all__)
    for name in EXPORTS[module].split():
        value = getattr(found, name)
        assert name not in top.__all__ or value is getattr(top, name)


@pytest.mark.parametrize("plugin", PLUGIN_APIS)
def test_each_documented_api_module_has_its_names(plugin):
    api = import_module(f"minimal_agent_plugins.{plugin}.api")
    assert [name for name in PLUGIN_APIS[plugin].split() if not hasattr(api, name)] == []


@pytest.mark.parametrize("path", SIGNATURES)
def test_a_released_call_still_binds(path):
    parameters = {
        name: each
        for name, each in inspect.signature(find(path)).parameters.items()
        if name != "self" and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    head, _, tail = SIGNATURES[path].partition("*")
    defaults = unpacked_keywords(find(path)) | {k: each.default for k, each in parameters.items()}
    names = check_defaults(f"{head} {tail}".split(), defaults)
    positional = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
    count = len(head.split())
    assert positional[:count] == names[:count]
    assert inspect.iscoroutinefunction(find(path)) == (path in AWAITED.split())


@pytest.mark.parametrize("path", FIELDS)
def test_a_model_keeps_its_fields(path):
    fields = find(path).model_fields
    defaults = {
        k: inspect.Parameter.empty if each.is_required() else each.default for k, each in fields.items()
    }
    check_defaults(FIELDS[path].split(), defaults)


@pytest.mark.parametrize("path", ATTRIBUTES)
def test_a_class_keeps_its_attributes(path, request):
    owner = request.getfixturevalue("session") if path == "Session" else find(path)
    assert [name for name in ATTRIBUTES[path].split() if not hasattr(owner, name)] == []


def test_the_default_backend_is_openai_whatever_the_environment_says(monkeypatch):
    monkeypatch.setenv("LLM_BACKEND", "anthropic")
    assert find("LLM")("some-model", api_key="key").backend is find("Backend").OPENAI


@pytest.mark.parametrize("method", ["generate", "stream", "generate_structured"])
def test_each_way_to_call_a_model_takes_every_option(method):
    (options,) = get_args(get_type_hints(find(f"LLM.{method}"))["options"])
    promised = """system tools tool_choice parallel_tool_calls response_format max_tokens temperature top_p
        frequency_penalty presence_penalty stop n seed logprobs top_logprobs user extra effort reasoning"""
    assert set(promised.split()) <= options.__optional_keys__
