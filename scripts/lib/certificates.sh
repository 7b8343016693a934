# shellcheck shell=bash
# Throw-away TLS certificates.

# certificates_create DIRECTORY: writes ca.pem, and server.pem with a key and its certificate for
# loopback.
certificates_create() {
    local directory=$1
    # Without the system's openssl.cnf, the extensions are exactly those named here.
    local request=(
        openssl req -config /dev/null -x509 -days 365 -noenc
        -newkey ec -pkeyopt ec_paramgen_curve:P-256
    )

    mkdir "$directory" &&
        "${request[@]}" -subj '/CN=esp test CA' \
            -addext 'basicConstraints=critical,CA:TRUE' \
            -addext 'keyUsage=critical,keyCertSign' \
            -keyout "$directory/ca.key" -out "$directory/ca.pem" &&
        "${request[@]}" -subj '/CN=localhost' -CA "$directory/ca.pem" -CAkey "$directory/ca.key" \
            -addext 'subjectAltName=IP:127.0.0.1,DNS:localhost' \
            -addext 'extendedKeyUsage=serverAuth' \
            -keyout "$directory/server.key" -out "$directory/server.crt" &&
        cat "$directory/server.key" "$directory/server.crt" >"$directory/server.pem" &&
        rm "$directory/ca.key"
}
