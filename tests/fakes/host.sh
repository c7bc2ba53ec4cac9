#!/usr/bin/env bash
# A tiny host, for faults that no real one shows and for volume. It is careless on purpose: whatever
# the provider answers, it logs a finished turn. A word `host=FAULT:N` in the prompt makes it worse.
# It handles one call a turn, and no quotes or backslashes in skills, prompts or commands.
[[ $1 == --version ]] && { echo "${FAKE_VERSION:-1.0.0}"; exit; }
IFS= read -r -d '' prompt
[[ $prompt =~ host=([a-z-]+):([0-9]+) ]] && fault=${BASH_REMATCH[1]} when=${BASH_REMATCH[2]}
moment=0 logged=0

pass_moment() {
  [[ $fault == killed ]] && ((moment++ == when)) && kill -KILL $$
}

log() {
  local line=$1$'\n'
  case $fault in
    cut-log) line=${line:0:when > logged ? when - logged : 0}; ((logged += ${#1} + 1)) ;;
    bad-bytes) printf '\xff\xfe{\xc3\n' ;;
    endless) exec yes "$(printf %04000d 0)" ;;
  esac
  printf %s "$line"
  pass_moment
}

listing='Skills:'
for file in .skills/*/SKILL.md; do
  [[ -f $file ]] || continue
  { read -r _; read -r _ name; read -r _ description; } <"$file"
  listing+="\\n- $name: $description"
done
messages='{"role":"system","content":"'$listing'"},{"role":"user","content":"'${prompt//$'\n'/\\n}'"}'

for ((turn = 0; turn < 100; turn++)); do
  pass_moment
  body='{"model":"'${FAKE_MODEL:-${default_model:-fake}}'","user":"'$FAKE_VERSION'","stream":true,"tools":[{"function":{"name":"skill"}},{"function":{"name":"bash"}}],"messages":['$messages']}'
  exec 3<>"/dev/tcp/127.0.0.1/${FAKE_URL##*:}"
  printf 'POST /v1/chat/completions HTTP/1.0\r\nauthorization: Bearer %s\r\ncontent-length: %s\r\n\r\n%s' "$FAKE_KEY" "${#body}" "$body" >&3
  pass_moment
  IFS= read -r -d '' reply <&3
  [[ $reply =~ \"arguments\":\"\{\\\"(name|command)\\\":\\\"([^\\]*)\\\"\}\" ]] || break
  field=${BASH_REMATCH[1]} value=${BASH_REMATCH[2]}
  if [[ $field == name ]]; then
    IFS= read -r -d '' result <".skills/$value/SKILL.md"
    tool=skill
    log '{"type":"load","id":'$turn',"name":"'"$value"'"}'
  else
    result=$(bash -c "$value" 2>&1 3<&-)
    tool=bash
    log '{"type":"shell","id":'$turn'}'
  fi
  result=${result//[\"\\$'\t']/ }
  messages+=',{"role":"assistant","tool_calls":[{"id":"'$turn'","function":{"name":"'$tool'","arguments":{"'$field'":"'$value'"}}}]}'
  messages+=',{"role":"tool","tool_call_id":"'$turn'","content":"'${result//$'\n'/\\n}'"}'
done
log '{"type":"end"}'
exit 0
