-- http-request lua.tollgate ADDRESS PORT TIMEOUT: asks tollgate's /check about the request.

local not_forwarded = {
  ["connection"] = true, ["content-length"] = true, ["expect"] = true, ["transfer-encoding"] = true,
  ["x-forwarded-host"] = true, ["x-forwarded-method"] = true, ["x-forwarded-uri"] = true,
}

local function question(txn, timeout)
  local lines = {"GET /check HTTP/1.1", "connection: close",
                 "x-forwarded-method: " .. txn.sf:method(), "x-forwarded-uri: " .. txn.sf:pathq(),
                 "x-tollgate-most-delay-ms: " .. math.max(0, math.floor(timeout * 1000) - 100)}
  for name, value in txn.sf:req_hdrs():gmatch("([^:\r\n]+): ?([^\r\n]*)") do
    if not not_forwarded[name] then
      lines[#lines + 1] = name .. ": " .. value
    end
  end
  lines[#lines + 1] = "x-forwarded-for: " .. txn.sf:src()
  return table.concat(lines, "\r\n") .. "\r\n\r\n"
end

local function ask(text, address, port, timeout)
  local socket = core.tcp()
  socket:settimeout(timeout)
  local answer = socket:connect(address, port) and socket:send(text) and socket:receive("*a")
  socket:close()
  return (answer or ""):match("^HTTP/1.1 (%d+)[^\n]*\n(.-\r\n)\r\n(.*)$")
end

core.register_action("tollgate", {"http-req"}, function(txn, address, port, timeout)
  local status, head, body = ask(question(txn, tonumber(timeout)), address, tonumber(port), tonumber(timeout))
  local fields = {}
  for name, value in (head or ""):gmatch("([^:\r\n]+): ([^\r\n]*)") do
    fields[name:lower()] = {value}
  end
  -- Without Retry-After, a 503 is about tollgate itself.
  if not status or (status == "503" and not fields["retry-after"]) then
    local fails_closed = txn:get_var("txn.tollgate_fails_closed")
    if fails_closed == true or fails_closed == 1 then
      txn:done({status = 503})
    end
  elseif status ~= "200" then
    fields["connection"], fields["content-length"] = nil, nil
    txn:done({status = tonumber(status), headers = fields, body = body})
  elseif fields["ratelimit"] then
    txn:set_var("txn.ratelimit", fields["ratelimit"][1])
    txn:set_var("txn.ratelimit_policy", fields["ratelimit-policy"][1])
  end
end, 3)
