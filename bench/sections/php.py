"""PHP"""
from .. import pools
from ..lab import Lab
from ..load import figures, race, requests_per_second
from ..results import Row, Table

RIVAL = "nginx + php-fpm"


def measure(lab: Lab) -> list[Table]:
    root = pools.site(lab)
    targets = {
        pools.lull_with(lab, root, None, True, "lull's own php-cgi pool"): 1.0,
        pools.lull_with(lab, root, None, False, "The same with `KeepConnections=no`"): None,
        pools.lull_with(lab, root, pools.php_fpm(lab), True, "php-fpm with `KeepConnections=yes`"): 1.0,
    }
    rival = pools.nginx_with(lab, root, pools.php_fpm(lab), RIVAL)
    tables = []
    for title, load in ("1 KiB from PHP", pools.LOAD), ("30 KiB from PHP, in pieces", pools.PIECES):
        rates = figures(race(lab, [*targets, rival], load), requests_per_second)
        rows = [Row(server.name, {"lull": rates[server.name], RIVAL: rates[RIVAL]}, [RIVAL],
                    target if load is pools.PIECES else None, better="more")
                for server, target in targets.items()]
        tables.append(Table(title, "requests a second", rows))
    return tables
