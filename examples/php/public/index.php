<?php
// Every path that is not a file arrives here.
$path = rawurldecode(explode('?', $_SERVER['REQUEST_URI'], 2)[0]);
if ($path === '/') {
    $message = 'Hello from PHP';
} elseif (preg_match('#^/hello/([^/]+)$#', $path, $match)) {
    $message = "Hello, $match[1]";
} else {
    http_response_code(404);
    $message = 'No such page';
}
?>
<!doctype html>
<html lang="en">
<title><?= htmlspecialchars($message) ?></title>
<link rel="stylesheet" href="/style.css">
<h1><?= htmlspecialchars($message) ?></h1>
<p>Try <a href="/hello/world">/hello/world</a>. The style sheet is served without waking PHP.</p>
</html>
