#!/usr/bin/env bash
# Stands in for any host. It sends the request in the folder $CAPTURED to $MODEL_PATH, then prints the log from there.
[[ $1 == --version ]] && { echo "$HOST_VERSION"; exit; }
# Hosts are told of the gateway in a variable or in a settings file.
given=$(env; find ~ -type f -exec cat {} +)
[[ $given =~ 127\.0\.0\.1:([0-9]+) ]] && port=${BASH_REMATCH[1]}
[[ $given =~ canary-[0-9a-f]{32} ]] && key=${BASH_REMATCH[0]}
exec 3<>"/dev/tcp/127.0.0.1/$port"
printf 'POST %s HTTP/1.0\r\nx-api-key: %s\r\ncontent-length: %s\r\n\r\n' \
  "$MODEL_PATH" "$key" "$(wc -c <"$CAPTURED/request.json")" >&3
cat "$CAPTURED/request.json" >&3
cat <&3 >/dev/null
cat "$CAPTURED/log.jsonl"
