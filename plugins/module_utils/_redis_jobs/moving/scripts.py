"""The Lua that moves one batch and counts it in its run.

Redis does not undo a script that fails halfway. So each one first only reads, and lists its writes. Listing a write
checks the key's type and the login's rights. Then the writes are made, and those that remove a job come last.

A request is JSON whose values are text, which passes byte for byte. No payload is ever parsed here.
"""

from __future__ import annotations

_START = """
local call, request = redis.call, cjson.decode(ARGV[1])
local run = call('HMGET', request.run, 'record', request.counter)
if (run[1] or '') ~= request.record or (tonumber(run[2]) or 0) ~= request.count then return false end
local writes, removals, open, checked = {}, {}, {}, {}
local steps = {}  -- Functions that make further writes, for which `check` has been called.

-- Nil for a key of another type.
local function read(...)
  local reply = redis.pcall(...)
  if type(reply) == 'table' and reply.err then
    if string.find(reply.err, 'WRONGTYPE', 1, true) then return nil end
    error(reply)
  end
  return reply
end

-- Without `kind` the key is one job's own, and the first job stands for all.
local function check(kind, command)
  local name, key = command[1], command[2]
  local seen = checked[kind and key or '']
  if seen and seen[name] then return command end
  if redis.acl_check_cmd and not redis.acl_check_cmd(unpack(command)) then
    error({err = 'ERR this user has no permissions to run ' .. name .. ' on the key ' .. key})
  end
  local found = kind and call('TYPE', key).ok
  if kind and found ~= kind and found ~= 'none' then
    error({err = 'ERR the key ' .. key .. ' is a ' .. found .. ', and should be a ' .. kind})
  end
  seen = seen or {}
  seen[name], checked[kind and key or ''] = true, seen
  return command
end

local function later(kind, ...) writes[#writes + 1] = check(kind, {...}) end
local function last(kind, ...) removals[#removals + 1] = check(kind, {...}) end

-- One command for all values that go to one key.
local function together(kind, name, key, value)
  local command = open[key]
  if command and command[1] == name then
    command[#command + 1] = value
  else
    later(kind, name, key, value)
    open[key] = writes[#writes]
  end
end

-- Returns the members that `move` did not leave with a reason, and the answer for the client.
local function each_job(move)
  local moved, count, left, job = {}, 0, {}, {}
  local lowest = request.lowest
    and call('ZRANGEBYSCORE', request.source, '-inf', request.up_to, 'LIMIT', 0, request.lowest)
  for i = 1, request.lowest or #request.jobs do
    local reason = 'gone'
    if lowest then job[1] = lowest[i] else job = request.jobs[i] end
    if job[1] and (lowest or call('ZSCORE', request.source, job[1]) == job[2]) then reason = move(job, count + 1) end
    if reason then
      left[#left + 1] = reason
    else
      count = count + 1
      moved[count] = job[1]
    end
  end
  if #moved > 0 then
    last('zset', 'ZREM', request.source, unpack(moved))
    last('hash', 'HINCRBY', request.run, request.counter, #moved)
    if request.next_at then last('hash', 'HSET', request.run, 'next_at', request.next_at) end
  end
  return moved, left
end

-- A full server judges a script by its first write.
local function commit(needs_memory)
  if #removals == 0 then return end
  if needs_memory then call('HINCRBY', request.run, request.counter, 0) else call('HDEL', request.run, '') end
  for i = 1, #writes do call(unpack(writes[i])) end
  for i = 1, #steps do steps[i]() end
  for i = 1, #removals do call(unpack(removals[i])) end
end

-- `start` is a JSON object. Lua would write an empty list as an object, and round a time.
local function extended(start, more) return string.sub(start, 1, -2) .. ',' .. more .. '}' end
"""

_REPLAY = """
local ids = {}
local moved, left = each_job(request.lowest and replay or function(job, number)
  local reason = replay(job, number)
  if not reason then ids[number] = job[3] or job[1] end
  return reason
end)
if #moved > 0 then
  local listed = '"ids":' .. cjson.encode(request.lowest and moved or ids)
  later('list', 'RPUSH', request.replayed, extended(request.batch, listed))
  later('zset', 'ZADD', request.replays, request.at, request.run_id)
end
commit(true)
return left
"""

# A framework's `keeping_lua` can replace each of these.
_KEEPING = """
local function has_keys(keys) return true end
local function why_not_flushed(keys, member) end
local function renew_expiry(key, score) end
local function is_in_use(member, key) return call('EXISTS', key) == 1 end

local function take(member, keys, copies)
  local kept, expiring = {}, {}
  for i, key in ipairs(has_keys(keys) and keys or {}) do
    local lifetime = call('PTTL', key)
    if lifetime ~= -2 then
      kept[#kept + 1], expiring[#expiring + 1] = i, lifetime >= 0 and i or nil
      if copies then
        last(nil, 'RENAME', key, copies .. i)
        last(nil, 'PERSIST', copies .. i)
      else
        last(nil, 'UNLINK', key)
      end
    end
  end
  return kept, expiring
end

local function give_back(member, key, copy) later(nil, 'RENAME', copy, key) end
"""

_FLUSH = """
local moved, left = each_job(function(job, number)
  local reason = why_not_flushed(job[3], job[1])
  if reason then return reason end
  local position = request.count + number
  local copies = request.backup and request.copies .. position .. ':'
  local kept, expiring = take(job[1], job[3], copies)
  if copies then
    local more = '"member":' .. cjson.encode(job[1]) .. ',"score":"' .. job[2] .. '","copies":' .. cjson.encode(copies)
      .. ',"kept":[' .. table.concat(kept, ',') .. '],"expiring":[' .. table.concat(expiring or {}, ',') .. ']'
    later('zset', 'ZADD', request.backup, position, extended(request.entry, more))
  end
end)
if #moved > 0 then
  later('hash', 'HSET', request.flushed, request.source, request.at)
  if request.backup then later('set', 'SADD', request.backups, request.run_id) end
end
commit(request.backup)
return left
"""

# A job is: its member in the backup, that one's score, its own member and score, and each of its keys
# with its copy and whether it had an expiry.
_RESTORE = """
local size, in_this_batch = call('ZCARD', request.target), {}
local moved, left = each_job(function(job, number)
  local member, score = job[3], job[4]
  if in_this_batch[member] or call('ZSCORE', request.target, member) then return 'id_in_use' end
  for i, pair in ipairs(job[5]) do
    if is_in_use(member, pair[1]) then return 'id_in_use' end
    if call('EXISTS', pair[2]) == 0 then return 'incomplete' end
  end
  if request.most and size + number > request.most then return 'dead_set_full' end
  in_this_batch[member] = true
  later('zset', 'ZADD', request.target, score, member)
  for i, pair in ipairs(job[5]) do
    give_back(member, pair[1], pair[2])
    if pair[3] then renew_expiry(pair[1], score) end
  end
end)
commit(true)
return left
"""

DISCARD = (
    _START
    + """
local moved, left = each_job(function(job)
  for i, copy in ipairs(job[3]) do last(nil, 'UNLINK', copy) end
end)
commit(false)
return left
"""
)


def replay(own: str) -> str:
    return _START + own + _REPLAY


def flush(own: str) -> str:
    return _START + _KEEPING + own + _FLUSH


def restore(own: str) -> str:
    return _START + _KEEPING + own + _RESTORE
