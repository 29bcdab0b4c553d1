#!/usr/bin/perl
# An HTTP app for a system with nothing installed: it takes descriptor 3 and writes down each body.
use strict;
use warnings;

open(my $listener, '+<&=', 3) or die "no listener: $!";
while (accept(my $client, $listener)) {
    my $head = do { local $/ = "\r\n\r\n"; <$client> } // next;
    if ($head =~ /^Content-Length: ([1-9]\d*)/mi) {
        read($client, my $body, $1);
        open(my $orders, '>>', "$ENV{STATE_DIRECTORY}/orders") or die "no state: $!";
        print $orders "$body\n";
    }
    print $client "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
}
