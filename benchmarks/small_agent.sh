# An ACP agent that answers prompts and switches its model, and no more. Thousands of it fit on a
# small machine. It reads only what midflight writes: compact JSON, with the id before the params.
model=small
choices='[{"value":"small","name":"small"},{"value":"large","name":"large"}]'
chunk='{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"done"}}'

say() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
answer() {
  id=${line#*\"id\":}
  say "\"id\":${id%%,*},\"result\":{$1}"
}
options() {
  select='"id":"llm","name":"Model","category":"model","type":"select"'
  answer "$1\"configOptions\":[{$select,\"currentValue\":\"$model\",\"options\":$choices}]"
}

while read -r line; do
  case $line in
  *'"initialize"'*) answer '"protocolVersion":1' ;;
  *'"session/new"'*) options '"sessionId":"one",' ;;
  *'"session/set_config_option"'*)
    model=${line#*\"value\":\"}
    model=${model%%\"*}
    options ''
    ;;
  *'"session/prompt"'*)
    say "\"method\":\"session/update\",\"params\":{\"sessionId\":\"one\",\"update\":$chunk}"
    answer '"stopReason":"end_turn"'
    ;;
  esac
done
