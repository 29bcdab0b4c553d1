#!/bin/sh
# Makes the images for the tests from the files of the Debian root in which it runs.
set -eu
cd "$(dirname "$0")"
root=$(mktemp -d)
mkdir -p "$root/etc" "$root/app" "$root/data" "$root/usr/bin" "$root/var/lib/notes"
install -d -m 1777 "$root/tmp"
for link in bin lib lib64; do ln -s "usr/$link" "$root/$link"; done

for program in sh cat chown id setpriv sleep touch tty python3; do cp "/usr/bin/$program" "$root/usr/bin"; done
cp /usr/lib/postgresql/*/bin/psql "$root/usr/bin"
cp -a --parents /usr/lib/python3.* "$root"
ldd "$root"/usr/bin/* "$root"/usr/lib/python3.*/lib-dynload/* | grep -o '\s/lib\S*' | sort -u |
        while read -r library; do cp --parents "/usr$library" "$root"; done

printf 'root:x:0:0::/root:/bin/sh\nnotes:x:1000:1000::/tmp:/bin/sh\n' >"$root/etc/passwd"
install app.py entry.sh "$root/app"
echo "from the image" >"$root/data/notes"
chown 1000:1000 "$root/var/lib/notes"
tar -C "$root" -c . | podman import --quiet --change 'ENV VERSION=1' - localhost/base
rm -r "$root"

derive() {
        name=$1
        shift
        printf '%s\n' "$@" | podman build --quiet --layers=false --network=host --tag "$name" --file -
}
app='CMD ["python3", "-IS", "/app/app.py"]'
derive dropping 'FROM base' 'ENV STORE=file LISTEN=80' 'EXPOSE 80' 'VOLUME /data' 'ENTRYPOINT ["/app/entry.sh"]' "$app"
derive sqlite 'FROM base' 'ENV STORE=sqlite LISTEN=3000' 'EXPOSE 3000' 'VOLUME /var/lib/notes' 'USER notes' "$app"
derive slow 'FROM base' 'ENV STORE=postgresql LISTEN=8080' 'EXPOSE 8080 9090' 'USER notes' "$app"
derive sqlite:loose 'FROM base' 'ENV STORE=sqlite LISTEN=3000' 'EXPOSE 3000' 'USER notes' "$app"
derive sqlite:2 'FROM sqlite' 'ENV VERSION=2'
derive sqlite:exits 'FROM sqlite' 'ENV VERSION=broken FAULT=exit'
derive sqlite:silent 'FROM sqlite' 'CMD ["sh", "-c", "sleep 600; exit"]'
derive sqlite:errs 'FROM sqlite' 'ENV VERSION=broken FAULT=error'
