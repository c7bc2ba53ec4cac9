#!/bin/sh
# Stands in for the GitHub CLI, with the folder $SERVICE for the service.
case "$1 $2" in
"api "*)
  own='{"expired": false, "created_at": "1", "workflow_run": {"id": 1, "repository_id": 7, "head_repository_id": 7, "head_branch": "main"}}'
  forks='{"expired": false, "created_at": "2", "workflow_run": {"id": 2, "repository_id": 7, "head_repository_id": 8, "head_branch": "main"}}'
  if [ -d "$SERVICE/skill-canary-history" ]; then
    echo "{\"artifacts\": [$own, $forks]}"
  else
    echo "{\"artifacts\": [$forks]}"
  fi
  ;;
"run download") [ "$3" = 1 ] && cp "$SERVICE/$5"/* "$7" ;;
"issue list") cat "$SERVICE/issues.json" 2>/dev/null || echo '[]' ;;
"issue create")
  echo "[{\"number\": 5, \"author\": {\"is_bot\": true}, \"title\": \"$4\"}]" >"$SERVICE/issues.json"
  cat "$6" >>"$SERVICE/issue"
  ;;
"issue comment") cat "$5" >>"$SERVICE/comments-on-$3" ;;
*) exit 2 ;;
esac
