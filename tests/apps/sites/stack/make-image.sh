#!/bin/sh
# Makes localhost/wiki: a web server that listens only after a second, keeps what is posted, and ends on SIGTERM.
set -eu
printf '[containers]\nkeyring = false\npids_limit = 0\n' >/etc/containers/containers.conf
root=$(mktemp -d)
mkdir -p "$root/bin" "$root/data" "$root/www/cgi-bin"
cp /bin/busybox "$root/bin"
echo wiki >"$root/www/index.html"
cat >"$root/www/cgi-bin/notes" <<'END'
#!/bin/busybox sh
[ "$REQUEST_METHOD" = GET ] || busybox head -c "$CONTENT_LENGTH" >>/data/notes
printf 'Content-Type: text/plain\r\n\r\n'
busybox cat /data/notes
END
cat >"$root/bin/serve" <<'END'
#!/bin/busybox sh
trap 'exit 0' TERM
busybox sleep 1
busybox httpd -f -h /www &
wait
END
chmod +x "$root/www/cgi-bin/notes" "$root/bin/serve"
tar -C "$root" -c . | podman import --quiet --change 'ENV PATH=/bin' --change 'CMD ["/bin/serve"]' - localhost/wiki
