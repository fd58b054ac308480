#!/bin/sh
# A stand-in for the vendor's driver that compiles nothing. It sleeps for as long as $HOME/sleep/<op> says, if at all.
for word; do
    case $word in
        --main_func=*) op=${word#*=} ;;
        --input_param=*) shard=${word#*=} ;;
        --output=*) output=${word#*=} ;;
    esac
done
while read -r key value; do
    [ "$key" = '"bin_filename":' ] && name=${value#\"} && name=${name%\",} && break
done < "$shard"
[ -e "$HOME/started" ] && : >> "$HOME/started/$name"
[ -e "$HOME/sleep/$op" ] && read -r seconds < "$HOME/sleep/$op" && sleep "$seconds"
printf "%0${SIZE}d" 0 > "$output/$name.o"
tensor='[{"name": "x", "index": 0, "paramType": "required", "format": "ND", "dtype": "float32", "shape": [-2]}]'
printf '{"binFileName": "%s", "binFileSuffix": ".o", "coreType": "VectorCore", "kernelName": "%s", "sha256": "%s",
"kernelList": [{"kernelName": "%s_0"}], "supportInfo": {"simplifiedKeyMode": 0, "deterministic": "ignore",
"simplifiedKey": ["%s/d=0,p=1/%s"], "inputs": %s, "outputs": %s}}' \
    "$name" "$name" "$DIGEST" "$name" "${name%%_*}" "$name" "$tensor" "$tensor" > "$output/$name.json"
