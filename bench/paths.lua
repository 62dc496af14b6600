-- For wrk: requests a file's paths in turn, and prints the result as JSON.
local requests, at = {}, 0

function init(args)
  local rest = " HTTP/1.1\r\nHost: " .. wrk.headers["Host"] .. "\r\n"
  if args[2] == "true" then rest = rest .. "Connection: close\r\n" end
  for path in io.lines(args[1]) do requests[#requests + 1] = "GET " .. path .. rest .. "\r\n" end
  local pause = tonumber(args[3])
  if pause > 0 then delay = function() return pause end end
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"answered":%d,"perSecond":%f,"p99Ms":%f,"maxMs":%f,"failed":%d}',
    summary.requests, summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000, latency.max / 1000,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout))
end
