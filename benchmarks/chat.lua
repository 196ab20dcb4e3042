-- For wrk. Arguments: the key, the body, and perhaps "mixed". The last line printed is JSON.

function init(args)
  wrk.method, wrk.body = "POST", args[2]
  wrk.headers["Authorization"] = "Bearer " .. args[1]
  wrk.headers["Content-Type"] = "application/json"
  local same, count, start = wrk.format(), 0, os.time()
  request = function()
    if not args[3] then return same end
    count = count + 1
    local tag = start .. "-" .. count
    local more = string.format('{"stream": %s, "thread_id": "%s", ', tostring(count % 2 == 0), tag)
    return wrk.format(nil, nil, nil, more .. args[2]:sub(2):gsub('"content": "', "%0" .. tag .. " "))
  end
end

function request() end

function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(string.format("[%d, %d, %d, %d]", summary.requests, summary.duration, latency:percentile(50), errors))
end
