# shellcheck shell=bash
# Installs distribution packages by purpose. Source it, then call: install_packages PURPOSE...

# A dash stands for a package that the distribution lacks or does not need. A package is left out when the
# program in the last column exists, wherever it came from, so that nobody's own copy is replaced.
package_table() {
        cat <<'TABLE'
purpose   apt                       dnf                      program
build     gcc                       gcc
build     libc6-dev                 glibc-devel
build     meson                     meson                    meson
build     ninja-build               ninja-build              ninja
build     pkg-config                pkgconf-pkg-config       pkg-config
build     libsystemd-dev            systemd-devel
build     libmicrohttpd-dev         libmicrohttpd-devel
build     scdoc                     scdoc                    scdoc

demo      curl                      curl                     curl

test      check                     check-devel
test      libsqlite3-dev            sqlite-devel
test      python3-pytest            python3-pytest
test      python3-pytest-timeout    python3-pytest-timeout
test      python3-pytest-xdist      python3-pytest-xdist

lint      git                       git-core                 git
lint      clang-format              clang-tools-extra        clang-format
lint      clang-tidy                clang-tools-extra        clang-tidy
lint      shellcheck                ShellCheck               shellcheck
lint      flake8                    python3-flake8           flake8
lint      mypy                      python3-mypy             mypy

fuzz      clang                     clang                    clang
fuzz      libclang-rt-dev           compiler-rt

sanitize  -                         libasan
sanitize  -                         libubsan

blackbox  curl                      curl                     curl
blackbox  g++                       gcc-c++
blackbox  -                         libtsan
blackbox  nginx-light               nginx                    nginx
blackbox  nodejs                    nodejs                   node
blackbox  npm                       nodejs-npm               npm
blackbox  node-express              -
blackbox  node-ws                   -
blackbox  golang-go                 golang                   go
blackbox  gunicorn                  python3-gunicorn
blackbox  uvicorn                   python3-uvicorn
blackbox  python3-django            python3-django
blackbox  python3-fastapi           python3-fastapi
blackbox  iproute2                  iproute                  ip
blackbox  python3-flask             python3-flask
blackbox  python3-websockets        python3-websockets
blackbox  python3-prometheus-client python3-prometheus_client
blackbox  python3-seccomp           python3-libseccomp
blackbox  util-linux                util-linux               unshare
blackbox  php-cgi                   php-cli
blackbox  php-fpm                   php-fpm
blackbox  php-cli                   php-cli                  php
blackbox  apache2                   httpd
blackbox  libapache2-mod-php        -
blackbox  ruby                      ruby                     ruby
blackbox  ruby-bootsnap             rubygem-bootsnap
blackbox  ruby-msgpack              rubygem-msgpack
blackbox  cgit                      -
blackbox  dokuwiki                  -
blackbox  git                       git-core                 git
blackbox  git-doc                   -
blackbox  nghttp2-client            nghttp2                  h2load
blackbox  strace                    strace                   strace
blackbox  valgrind                  valgrind                 valgrind
blackbox  bzip2                     bzip2                    bzip2
blackbox  xz-utils                  xz                       xz
blackbox  zstd                      zstd                     zstd

browser   chromium                  chromium                 chromium
browser   chromium-driver           chromedriver             chromedriver
browser   python3-selenium          python3-selenium

systemd   systemd                   systemd
systemd   systemd-container         systemd-container
systemd   dbus                      dbus
systemd   dbus-user-session         -
systemd   libnss-systemd            -
systemd   libpam-systemd            systemd-pam
systemd   iproute2                  iproute                  ss
systemd   procps                    procps-ng                ps
systemd   apache2                   httpd
systemd   libapache2-mod-php        -
systemd   caddy                     caddy                    caddy
systemd   curl                      curl                     curl
systemd   nginx-light               nginx                    nginx
systemd   python3-certbot-nginx     python3-certbot-nginx
systemd   openssl                   openssl                  openssl
systemd   strace                    strace                   strace
systemd   git                       git-core                 git
systemd   ruby                      ruby                     ruby
systemd   acl                       acl                      setfacl
systemd   gunicorn                  python3-gunicorn
systemd   python3-flask             python3-flask
systemd   nodejs                    nodejs                   node
systemd   python3-django            python3-django
systemd   node-express              -
systemd   node-ws                   -
systemd   php-cgi                   php-cli
systemd   php-fpm                   php-fpm

apps      mmdebstrap                -
apps      mount                     -
apps      procps                    procps-ng                ps
apps      systemd-container         systemd-container

packages  build-essential           -
packages  debhelper                 -
packages  dpkg-dev                  -
packages  git                       git-core                 git
packages  lintian                   -
packages  meson                     -
packages  mmdebstrap                -
packages  mount                     -
packages  pkg-config                -
packages  procps                    procps-ng                ps
packages  scdoc                     -
packages  systemd-container         systemd-container

selinux   e2fsprogs                 e2fsprogs
selinux   mmdebstrap                -
selinux   mount                     -
selinux   qemu-system-x86           qemu-system-x86-core

compare   gunicorn                  python3-gunicorn
compare   lighttpd                  lighttpd                 lighttpd
compare   nodejs                    nodejs                   node
compare   uwsgi-core                uwsgi
compare   uwsgi-plugin-python3      uwsgi-plugin-python3

bench     nghttp2-client            nghttp2                  h2load
bench     nginx-light               nginx                    nginx
bench     lighttpd                  lighttpd                 lighttpd
bench     h2o                       h2o                      h2o
bench     haproxy                   haproxy                  haproxy
bench     php-cgi                   php-cli
bench     php-fpm                   php-fpm
bench     libapache2-mod-php        -
bench     nodejs                    nodejs                   node
bench     gunicorn                  python3-gunicorn
bench     uvicorn                   python3-uvicorn
bench     mmdebstrap                -
bench     python3-django            python3-django
bench     python3-flask             python3-flask
bench     python3-pytest            python3-pytest
bench     python3-seccomp           python3-libseccomp
bench     systemd                   systemd
bench     systemd-container         systemd-container
bench     dbus                      dbus
bench     libnss-systemd            -
bench     procps                    procps-ng                ps

root      mmdebstrap                -
TABLE
}

package_is_installed() {
        local manager=$1 package=$2
        if [[ $manager == apt-get ]]; then
                [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]]
        else
                rpm --quiet --query --whatprovides "$package"
        fi
}

missing_packages() {
        local manager=$1 purposes=" ${*:2} " purpose apt dnf program package
        while read -r purpose apt dnf program; do
                package=$dnf
                [[ $manager == apt-get ]] && package=$apt
                [[ $purposes == *" $purpose "* && $package != - ]] || continue
                [[ $program ]] && PATH=$PATH:/usr/sbin command -v "$program" >/dev/null && continue
                package_is_installed "$manager" "$package" || echo "$package"
        done < <(package_table) | sort -u
}

install_packages() {
        local manager=apt-get missing as_root=()
        command -v apt-get >/dev/null || manager=dnf
        if ! command -v "$manager" >/dev/null; then
                echo "Found neither apt-get nor dnf; going on as if the packages in ${BASH_SOURCE[0]} were there." >&2
                return
        fi

        mapfile -t missing < <(missing_packages "$manager" "$@")
        ((${#missing[@]} > 0)) || return 0
        if ((EUID != 0)); then
                as_root=(sudo)
                if ! command -v sudo >/dev/null; then
                        echo "Packages are missing and there is no sudo. As root: $manager install ${missing[*]}" >&2
                        return 1
                fi
        fi

        echo "Installing ${missing[*]}" >&2
        if [[ $manager == dnf ]]; then
                "${as_root[@]}" dnf install --assumeyes --quiet "${missing[@]}" >&2
                return
        fi
        # One unreachable source fails the update, yet the others may have all that is needed.
        "${as_root[@]}" apt-get update -qq >&2 || true
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -o DPkg::Lock::Timeout=600 \
                -o Dpkg::Use-Pty=0 --no-install-recommends --no-remove "${missing[@]}" >&2
}
